// What the embeddings' kernels share. _kernels/mlp/embedding.py describes the rows and the tables.
//
// Params needs: x, a View of the minibatch's rows, which is bound too.

const SEGMENTS = {{ segments }}u;
const MEDIAN = SEGMENTS / 2u;
const LINEAR = SEGMENTS;
const MISSING = SEGMENTS + 1u;
const TERMS = SEGMENTS + 2u;

// A number's position among its knots, and its scaled value.
fn number_at(model: u32, row: u32, feature: u32) -> vec2<f32> {
    return vec2(x[at(p.x, model, row, 2u * feature)], x[at(p.x, model, row, 2u * feature + 1u)]);
}

// The factor of one of a feature's vectors in a number's embedding.
fn factor_of(term: u32, number: vec2<f32>) -> f32 {
    let is_missing = number.x < 0.0;
    let along = clamp(number.x - f32(term), 0.0, 1.0) - f32(term < MEDIAN);
    let present = select(along, number.y, term == LINEAR);
    return select(select(present, 0.0, is_missing), f32(is_missing), term == MISSING);
}

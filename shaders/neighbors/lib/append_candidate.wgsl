// The lists that proposals go to: one for each query, or one of pairs. It takes bindings 3 to 8.

@group(0) @binding(3) var<storage, read> numbers: array<i32>;
@group(0) @binding(4) var<storage, read> row_terms: array<vec2<f32>>;
@group(0) @binding(5) var<storage, read> limits: array<f32>;
@group(0) @binding(6) var<storage, read_write> counts: array<atomic<u32>>;
{% if per_query %}
@group(0) @binding(7) var<storage, read_write> rows: array<u32>;
@group(0) @binding(8) var<storage, read_write> bounds: array<vec2<f32>>;
{% else %}
@group(0) @binding(7) var<storage, read> query_terms: array<vec2<f32>>;
@group(0) @binding(8) var<storage, read_write> pairs: array<vec2<u32>>;
{% endif %}

// Lists a pair that scores at most the query's limit.
fn append(query: u32, number: i32, score: f32, upper: f32) {
    if number < 0 {
        return;
    }
{% if per_query %}
    // Within a gap of the limit lie the ties of the k-th row, which prune has put first.
    if p.gap > 0.0 && score > limits[query] - p.gap && u32(number) > rows[query * p.capacity] {
        return;
    }
    let place = atomicAdd(&counts[query], 1u);
    if place < p.capacity {
        rows[query * p.capacity + place] = u32(number);
        bounds[query * p.capacity + place] = vec2(score, upper);
    }
{% else %}
    // Counting stops once the list has overflowed, so that the count cannot wrap.
    if atomicLoad(&counts[0]) <= p.capacity {
        let place = atomicAdd(&counts[0], 1u);
        let sure = upper + query_terms[p.query_terms.offset / 2u + query].y <= limits[query];
        if place < p.capacity {
            pairs[place] = vec2(2u * query + u32(sure), u32(number));
        }
    }
{% endif %}
}

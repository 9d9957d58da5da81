// Student's t kernel of a squared distance, for p.freedom of one or two degrees.
fn similarity(squared: f32) -> f32 {
    let root = inverseSqrt(1.0 + squared * select(1.0, 0.5, p.freedom == 2u));
    return root * root * select(1.0, root, p.freedom == 2u);
}

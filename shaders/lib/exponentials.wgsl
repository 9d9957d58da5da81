// log(1 + x) for x >= 0. The plain form loses all of a confident prediction's small loss.
fn log1p(x: f32) -> f32 {
    let s = x / (2.0 + x);
    let series = 2.0 * s * (1.0 + s * s * (0.33333333 + s * s * (0.2 + s * s * 0.14285714)));
    return select(log(1.0 + x), series, x < 0.4);
}

// Drivers differ on exp of NaN and of very negative numbers.
fn safe_exp(x: f32) -> f32 {
    return select(exp(max(x, -110.0)), x, is_nan(x));
}

// exp(x) - 1, which the plain form loses near zero.
fn expm1(x: f32) -> f32 {
    let tail = 0.041666667 + x * (0.0083333333 + x * (0.0013888889 + x * 0.00019841270));
    return select(safe_exp(x) - 1.0, x + x * x * (0.5 + x * (0.16666667 + x * tail)), abs(x) < 0.35);
}

// Activations, and their slopes in terms of their outputs. `max` and `min` swallow NaN, which
// would hide divergence, so every activation puts it back.

fn logistic4(x: vec4<f32>) -> vec4<f32> {
    let decay = exp(-min(abs(x), vec4(110.0)));
    return select(decay, vec4(1.0), x >= vec4(0.0)) / (1.0 + decay);
}

// The built-in tanh is 1% off near zero on Mesa, and overflows on Metal.
fn tanh4(x: vec4<f32>) -> vec4<f32> {
    let s = x * x;
    let series = x + x * s * (-0.33333333 + s * (0.13333333 + s * (-0.05396825 + s * 0.02186949)));
    let decay = exp(-2.0 * min(abs(x), vec4(20.0)));
    return select(sign(x) * (1.0 - decay) / (1.0 + decay), series, abs(x) < vec4(0.3));
}

fn identity4(x: vec4<f32>) -> vec4<f32> {
    return x;
}

fn relu4(x: vec4<f32>) -> vec4<f32> {
    return max(x, vec4(0.0));
}

fn silu4(x: vec4<f32>) -> vec4<f32> {
    return x * logistic4(x);
}

fn gelu_gate(x: vec4<f32>) -> vec4<f32> {
    return logistic4(1.59576912 * (x + 0.044715 * x * x * x));
}

fn gelu4(x: vec4<f32>) -> vec4<f32> {
    return x * gelu_gate(x);
}

fn activate(x: vec4<f32>) -> vec4<f32> {
    return select({{ activation }}4(x), x, is_nan4(x));
}

{% if slope_of %}
fn times_slope(gradient: vec4<f32>, y: vec4<f32>) -> vec4<f32> {
{% if slope_of == "relu" %}
    return select(gradient, vec4(0.0), bitcast<vec4<u32>>(y) << vec4(1u) == vec4(0u));
{% elif slope_of == "logistic" %}
    return gradient * y * (1.0 - y);
{% elif slope_of == "tanh" %}
    return gradient * (1.0 - y * y);
{% endif %}
}
{% endif %}

// The activations' slopes at their inputs. Needs lib/activations.wgsl.

fn identity_slope4(x: vec4<f32>) -> vec4<f32> {
    return vec4(1.0);
}

fn relu_slope4(x: vec4<f32>) -> vec4<f32> {
    return vec4<f32>(x > vec4(0.0));
}

fn logistic_slope4(x: vec4<f32>) -> vec4<f32> {
    return logistic4(x) * logistic4(-x);
}

fn tanh_slope4(x: vec4<f32>) -> vec4<f32> {
    return 4.0 * logistic_slope4(2.0 * x);
}

// Beyond the clamp, these two are constant to within rounding.
fn silu_slope4(input: vec4<f32>) -> vec4<f32> {
    let x = clamp(input, vec4(-30.0), vec4(30.0));
    let gate = logistic4(x);
    return gate * (1.0 + x * (1.0 - gate));
}

fn gelu_slope4(input: vec4<f32>) -> vec4<f32> {
    let x = clamp(input, vec4(-30.0), vec4(30.0));
    let gate = gelu_gate(x);
    return gate * (1.0 + x * (1.0 - gate) * 1.59576912 * (1.0 + 0.134145 * x * x));
}

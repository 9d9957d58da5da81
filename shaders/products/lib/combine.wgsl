// How the tiled core folds one element of each operand into a running sum. Every form leaves a sum
// alone when both elements are zero, which is what pads a tile.
fn combine(sum: vec4<f32>, left: f32, right: vec4<f32>) -> vec4<f32> {
{% if form == "product" %}
    return fma(vec4(left), right, sum);
{% elif form == "squares" %}
    let gap = left - right;
    return fma(gap, gap, sum);
{% elif form == "manhattan" %}
    return sum + abs(left - right);
{% elif form == "chebyshev" %}
    return max(sum, abs(left - right));
{% elif form == "minkowski" %}
    // pow of zero is undefined in WGSL.
    let gap = abs(left - right);
    return sum + select(pow(gap, vec4(p.power)), vec4(0.0), gap < vec4(1.2e-38));
{% endif %}
}

// Joins two running sums.
fn merge(left: vec4<f32>, right: vec4<f32>) -> vec4<f32> {
    return {{ "max(left, right)" if form == "chebyshev" else "left + right" }};
}

// Turns the tiled core's sums into scores, which lack only the query's term of the lower bound.
fn scores_of(sums: vec4<f32>, lows: vec4<f32>) -> vec4<f32> {
{% if form == "product" %}
    return lows - 2.0 * sums;
{% elif form == "minkowski" %}
    return lows + select(pow(sums, vec4(1.0 / p.power)), vec4(0.0), sums < vec4(1.2e-38));
{% else %}
    return lows + sums;
{% endif %}
}

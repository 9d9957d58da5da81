// Turns the tiled core's sums into a kernel's values. The rows were scaled by the root of gamma.
//
// Params needs: kind, degree and coef0.

{% if form == "squares" %}
{% include "lib/exponentials.wgsl" %}

// Less one, a nearly flat kernel keeps its digits.
const RBF_LESS_ONE = 4u;

fn kernel_of(sums: vec4<f32>) -> vec4<f32> {
    if p.kind == RBF_LESS_ONE {
        return vec4(expm1(-sums.x), expm1(-sums.y), expm1(-sums.z), expm1(-sums.w));
    }
    return exp(-min(sums, vec4(110.0)));
}
{% else %}
{% include "lib/activations.wgsl" %}

const POLYNOMIAL = 1u;
const SIGMOID = 2u;

fn kernel_of(sums: vec4<f32>) -> vec4<f32> {
    if p.kind == POLYNOMIAL {
        // By squaring, since pow of a negative number is undefined.
        var power = vec4(1.0);
        var base = sums + p.coef0;
        for (var bits = p.degree; bits > 0u; bits >>= 1u) {
            power = select(power, power * base, (bits & 1u) == 1u);
            base *= base;
        }
        return power;
    }
    if p.kind == SIGMOID {
        return tanh4(sums + p.coef0);
    }
    return sums;
}
{% endif %}

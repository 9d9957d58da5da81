// Kahan's summation. Params needs `zero`, which hides from compilers that the correction is nothing
// in exact arithmetic.

struct Compensated {
    total: vec4<f32>,
    // What the total could not hold. Terms are added here.
    rest: vec4<f32>,
}

fn opaque(x: vec4<f32>) -> vec4<f32> {
    return bitcast<vec4<f32>>(bitcast<vec4<u32>>(x) | vec4(p.zero));
}

fn carried(total: vec4<f32>, rest: vec4<f32>) -> Compensated {
    let sum = opaque(total + rest);
    return Compensated(sum, rest - opaque(sum - total));
}

const NO_CLUSTER = 3.0e38;

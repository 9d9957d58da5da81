// A tree sum over a workgroup of 256, in a fixed order.

var<workgroup> sum_terms: array<f32, 256>;

// Sums each run of `lanes` threads, a power of two, and gives the sum to all of that run.
fn sum_over_lanes(value: f32, thread: u32, lanes: u32) -> f32 {
    let lane = thread & (lanes - 1u);
    workgroupBarrier();
    sum_terms[thread] = value;
    for (var gap = lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if lane < gap {
            sum_terms[thread] += sum_terms[thread + gap];
        }
    }
    workgroupBarrier();
    return sum_terms[thread - lane];
}

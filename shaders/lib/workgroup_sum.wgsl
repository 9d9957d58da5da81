// A tree sum over a workgroup of 256, in a fixed order.

// The floats' bits. Metal can miss what another thread alone wrote, unless it is an atomic.
var<workgroup> sum_terms: array<atomic<u32>, 256>;

// Sums each run of `lanes` threads, a power of two, and gives the sum to all of that run.
fn sum_over_lanes(value: f32, thread: u32, lanes: u32) -> f32 {
    let lane = thread & (lanes - 1u);
    var total = value;
    workgroupBarrier();
    atomicStore(&sum_terms[thread], bitcast<u32>(total));
    for (var gap = lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if lane < gap {
            total += bitcast<f32>(atomicLoad(&sum_terms[thread + gap]));
            atomicStore(&sum_terms[thread], bitcast<u32>(total));
        }
    }
    workgroupBarrier();
    return bitcast<f32>(atomicLoad(&sum_terms[thread - lane]));
}

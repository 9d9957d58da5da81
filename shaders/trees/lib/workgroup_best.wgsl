// Finds the workgroup's highest merit, and among equals the lowest key.

const NONE = 0xffffffffu;
var<workgroup> best_merit: atomic<u32>;
var<workgroup> best_key: atomic<u32>;

// Returns NONE if no merit is positive. Positive floats are ordered as their bits are.
fn key_of_best(merit: f32, key: u32, thread: u32) -> u32 {
    let bits = select(0u, bitcast<u32>(merit), merit > 0.0);
    workgroupBarrier();
    if thread == 0u {
        atomicStore(&best_merit, 0u);
        atomicStore(&best_key, NONE);
    }
    workgroupBarrier();
    if bits > 0u {
        atomicMax(&best_merit, bits);
    }
    workgroupBarrier();
    if bits > 0u && bits == atomicLoad(&best_merit) {
        atomicMin(&best_key, key);
    }
    workgroupBarrier();
    return atomicLoad(&best_key);
}

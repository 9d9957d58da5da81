// The last dispatch of every submit: one thread counts it. A watchdog can kill a submit and
// still report success, and the host notices when this count falls behind its own.

struct Params {
    unused: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read_write> finished: array<u32>;

@compute @workgroup_size(1)
fn main() {
    finished[0] += 1u;
}

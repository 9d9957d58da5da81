// Takes the working set's changes, times their kernel rows, off every residual of its problem.
//
// A workgroup updates 64 variables. Four threads share each one's sum, in a fixed order.

{% include "lib/common.wgsl" %}
{% include "lib/dual.wgsl" %}

struct Params {
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> problems: array<Problem>;
// For each workgroup, its problem and its first variable.
@group(0) @binding(2) var<storage, read> shares: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read> changes: array<vec4<u32>>;
@group(0) @binding(4) var<storage, read> cache: array<f32>;
@group(0) @binding(5) var<storage, read_write> variables: array<Variable>;

const ROUNDING = 5.97e-8;
// Those of a change, of its product, and of the 7 + 7 + 2 additions that follow.
const ROUNDINGS = 19.0;

// Each thread's sum, and the sum of its terms' magnitudes.
var<workgroup> sums: array<vec2<f32>, 256>;

fn work(group: u32, thread: u32) {
    let share = shares[group];
    let problem = problems[share.x];
    let variable = min(share.y + thread % 64u, problem.size - 1u);
    let column = column_of(problem, variable);
    let first = share.x * WORKING_SET + thread / 64u * 64u;

    var sum = vec2(0.0);
    for (var run = first; run < first + 64u; run += 8u) {
        var run_sum = vec2(0.0);
        for (var place = run; place < run + 8u; place++) {
            let change = changes[place];
            if change.x != 0u {
                let start = select(change.z, change.y, variable < problem.first_size);
                let term = bitcast<f32>(change.x) * cache[start + column];
                run_sum += vec2(term, abs(term));
            }
        }
        sum += run_sum;
    }
    sums[thread] = sum;
    workgroupBarrier();

    if thread < 64u && share.y + thread < problem.size {
        let total = (sum + sums[thread + 64u]) + (sums[thread + 128u] + sums[thread + 192u]);
        if total.y != 0.0 {
            let place = problem.start + variable;
            let residual = variables[place].residual - total.x;
            variables[place].residual = residual;
            variables[place].error += ROUNDING * (ROUNDINGS * total.y + abs(residual));
        }
    }
}

{% include "lib/entry.wgsl" %}

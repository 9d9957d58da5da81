// Sequential minimal optimisation within each problem's working set.
//
// A workgroup takes one problem, and a thread one variable. An iteration raises the variable that
// gains most, and lowers the partner that gains most to second order. A key holds a merit in its
// high bits and a thread in its low ones, so one atomic maximum finds both.

{% include "lib/common.wgsl" %}
{% include "lib/dual.wgsl" %}

struct Params {
    rows: u32,
    least_curvature: f32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> problems: array<Problem>;
@group(0) @binding(2) var<storage, read> bounds: array<Bounds>;
@group(0) @binding(3) var<storage, read> chosen: array<u32>;
@group(0) @binding(4) var<storage, read> slots: array<u32>;
@group(0) @binding(5) var<storage, read> cache: array<f32>;
@group(0) @binding(6) var<storage, read_write> variables: array<Variable>;
// For each place in a working set: its change's bits, and where its row starts for each class.
@group(0) @binding(7) var<storage, read_write> changes: array<vec4<u32>>;
@group(0) @binding(8) var<storage, read_write> statuses: array<Status>;

const MOST_ITERATIONS = 2048u;

var<workgroup> row_starts: array<vec2<u32>, 256>;
var<workgroup> diagonal: array<f32, 256>;
// Each variable's slope and room for rising, and the step that it would take as the partner.
var<workgroup> offers: array<vec2<f32>, 256>;
var<workgroup> steps: array<f32, 256>;
// Two sets take turns, so that one is cleared while the other is read.
var<workgroup> riser: array<atomic<u32>, 2>;
var<workgroup> partner: array<atomic<u32>, 2>;
var<workgroup> widest: array<atomic<u32>, 2>;
var<workgroup> has_moved: atomic<u32>;

fn key_of(merit: f32, thread: u32) -> u32 {
    return (ordered(merit) & 0xffffff00u) | thread;
}

fn entry(place: u32, is_first: bool, column: u32) -> f32 {
    return cache[select(row_starts[place].y, row_starts[place].x, is_first) + column];
}

fn work(group: u32, thread: u32) {
    let problem = problems[group];
    let given = chosen[group * WORKING_SET + thread];
    let variable = select(given, 0u, given == NONE);
    let is_first = variable < problem.first_size;
    let column = column_of(problem, variable);
    let before = variables[problem.start + variable];
    var own = bounds[problem.start + variable];
    if given == NONE {
        own = Bounds(before.coef, before.coef, 0.0, 0.0);
    }
    let found = vec2(slots[problem.first_class * p.rows + column], slots[problem.second_class * p.rows + column]);
    let starts = (found & vec2(~CACHED)) * p.rows;
    row_starts[thread] = starts;
    let own_diagonal = cache[select(starts.y, starts.x, is_first) + column];
    diagonal[thread] = own_diagonal;
    if thread < 2u {
        atomicStore(&riser[thread], 0u);
        atomicStore(&partner[thread], 0u);
        atomicStore(&widest[thread], 0u);
        atomicStore(&has_moved, 0u);
    }
    workgroupBarrier();

    var coef = before.coef;
    // Near zero, a key's few digits can tell the steepest slopes apart.
    var residual = before.residual - statuses[group].middle;
    var goal = 0.5 * problem.tol;
    var iteration = 0u;
    for (; iteration < MOST_ITERATIONS; iteration++) {
        let turn = iteration % 2u;
        let slope = slopes(coef, residual, own, problem.epsilon);
        let ceiling = select(own.high, own.kink, coef < own.kink);
        let bottom = select(own.low, own.kink, coef > own.kink);
        offers[thread] = vec2(slope.x, ceiling - coef);
        atomicMax(&riser[turn], key_of(slope.x, thread));
        workgroupBarrier();

        let i = atomicLoad(&riser[turn]) & 0xffu;
        let offer = offers[i];
        let with_i = entry(i, is_first, column);
        let gap = select(0.0, offer.x - slope.y, offer.x > slope.y);
        let step = gap / max((diagonal[i] - with_i) + (own_diagonal - with_i), p.least_curvature);
        steps[thread] = min(step, min(offer.y, coef - bottom));
        // Rounding alone can open a gap between duplicates, which no curvature would hold back.
        if gap > 0.1 * goal {
            atomicMax(&partner[turn], key_of(gap * step, thread));
            atomicMax(&widest[turn], bitcast<u32>(gap));
        }
        if thread == 0u {
            atomicStore(&riser[1u - turn], 0u);
            atomicStore(&partner[1u - turn], 0u);
            atomicStore(&widest[1u - turn], 0u);
        }
        let remaining = bitcast<f32>(workgroupUniformLoad(&widest[turn]));
        if iteration == 0u {
            goal = max(goal, 0.1 * remaining);
        }
        if !(remaining > goal) {
            break;
        }

        let j = atomicLoad(&partner[turn]) & 0xffu;
        let taken = steps[j];
        residual -= taken * (with_i - entry(j, is_first, column));
        if thread == i {
            coef = select(min(coef + taken, ceiling), ceiling, taken >= offers[thread].y);
        } else if thread == j {
            coef = select(max(coef - taken, bottom), bottom, taken >= coef - bottom);
        }
    }

    changes[group * WORKING_SET + thread] = vec4(bitcast<u32>(coef - before.coef), starts, 0u);
    if coef != before.coef {
        variables[problem.start + variable].coef = coef;
        atomicStore(&has_moved, 1u);
    }
    workgroupBarrier();
    if thread == 0u {
        statuses[group].iterations += iteration;
        // The steps have become too small for float32, and the host will start it afresh.
        statuses[group].is_done |= 1u - atomicLoad(&has_moved);
    }
}

{% include "lib/entry.wgsl" %}

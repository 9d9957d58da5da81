// Replaces the older half of each problem's working set, or finds that the problem is solved.
//
// A workgroup scans one problem. Its variables fall into up to 64 stripes, and each gives the one
// that gains most by rising and the one that gains most by falling.

{% include "lib/common.wgsl" %}
{% include "lib/dual.wgsl" %}

struct Params {
    // A power of two.
    stripes: u32,
    groups: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> problems: array<Problem>;
@group(0) @binding(2) var<storage, read> bounds: array<Bounds>;
@group(0) @binding(3) var<storage, read> variables: array<Variable>;
@group(0) @binding(4) var<storage, read_write> chosen: array<u32>;
@group(0) @binding(5) var<storage, read_write> statuses: array<Status>;

const MOST_STRIPES = 64u;

// Each thread's best merits and their variables, for rising and for falling.
var<workgroup> merits: array<vec2<f32>, 256>;
var<workgroup> picks: array<vec2<u32>, 256>;
var<workgroup> extremes: array<atomic<u32>, 3>;

fn work(group: u32, thread: u32) {
    let problem = problems[group];
    let status = statuses[group];
    let fresh = group * WORKING_SET + status.rounds % 2u * 2u * MOST_STRIPES;
    let kept = group * WORKING_SET + (status.rounds + 1u) % 2u * 2u * MOST_STRIPES + thread % p.stripes;
    let kept_pair = vec2(chosen[kept], chosen[kept + MOST_STRIPES]);
    if thread < 3u {
        atomicStore(&extremes[thread], 0u);
    }

    var best = vec2(-HUGE);
    var pick = vec2(NONE);
    var steepest = vec2(-HUGE);
    var largest = 0.0;
    for (var v = thread; v < problem.size; v += 256u) {
        let own = variables[problem.start + v];
        let merit = slopes(own.coef, own.residual, bounds[problem.start + v], problem.epsilon) * vec2(1.0, -1.0);
        steepest = max(steepest, merit);
        largest = max(largest, abs(own.coef));
        let wins = select(vec2(false), merit > best, all(kept_pair != vec2(v)));
        best = select(best, merit, wins);
        pick = select(pick, vec2(v), wins);
    }
    merits[thread] = best;
    picks[thread] = pick;
    storageBarrier();
    workgroupBarrier();
    atomicMax(&extremes[0], ordered(steepest.x));
    atomicMax(&extremes[1], ordered(steepest.y));
    atomicMax(&extremes[2], ordered(largest));
    workgroupBarrier();

    let halves = 0.5 * vec2(float_from(atomicLoad(&extremes[0])), float_from(atomicLoad(&extremes[1])));
    let noise = problem.noise + problem.noise_factor * float_from(atomicLoad(&extremes[2]));
    let is_done = status.is_done != 0u || !(halves.x + halves.y >= 0.5 * max(problem.tol, noise));
    if thread < p.stripes {
        for (var other = thread + p.stripes; other < 256u; other += p.stripes) {
            let wins = merits[other] > best;
            best = select(best, merits[other], wins);
            pick = select(pick, picks[other], wins);
        }
        chosen[fresh + thread] = select(pick.x, NONE, is_done);
        chosen[fresh + thread + MOST_STRIPES] = select(pick.y, NONE, is_done || pick.x == pick.y);
        if is_done {
            chosen[kept] = NONE;
            chosen[kept + MOST_STRIPES] = NONE;
        }
    }
    if thread == 0u {
        statuses[group] = Status(status.rounds + 1u, status.iterations, u32(is_done), halves.x - halves.y);
    }
}

{% include "lib/entry.wgsl" %}

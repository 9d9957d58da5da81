// Finds each feature's best split of the newest nodes.
//
// A workgroup takes one feature, and a thread one bin. They collect the new histogram, subtract it
// from the parent's to get the sibling's, and scan both. The sums stay exact integers until a
// split's merit is formed. Ties go to the split that scikit-learn tries first.

{% include "lib/tree.wgsl" %}
{% include "lib/workgroup_best.wgsl" %}

struct Params {
    bins: u32,
    least_rows: u32,
    // Whether `kept` has a histogram for each leaf. If not, both children's have been added up.
    keeps: u32,
    // Zero if every feature may be used.
    mask_words: u32,
    // Whether the cuts that send missing values left are tried from the lowest bin up.
    ascends: u32,
    groups: u32,
}

struct Feature {
    bins: u32,
    has_missing: u32,
    is_categorical: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> plan: Plan;
@group(0) @binding(2) var<storage, read> nodes: array<Node>;
@group(0) @binding(3) var<storage, read> features: array<Feature>;
@group(0) @binding(4) var<storage, read> masks: array<u32>;
@group(0) @binding(5) var<storage, read_write> fresh: array<Sums>;
@group(0) @binding(6) var<storage, read_write> kept: array<Sums>;
@group(0) @binding(7) var<storage, read_write> splits: array<Split>;

var<workgroup> running: array<Sums, 256>;
var<workgroup> bins_left: array<atomic<u32>, 8>;

// Leaves in `running` the sums over each place and all before it.
fn scan(own: Sums, place: u32, thread: u32) {
    workgroupBarrier();
    running[place] = own;
    workgroupBarrier();
    var total = running[thread];
    for (var gap = 1u; gap < 256u; gap <<= 1u) {
        if thread >= gap {
            total = plus(total, running[thread - gap]);
        }
        workgroupBarrier();
        running[thread] = total;
        workgroupBarrier();
    }
}

// The part of the gain that depends on the split. As a square of the difference between the
// children's values, it is free of the cancellation in the usual sum of three terms.
fn merit_of(left: Sums, whole: Sums) -> f32 {
    let right = minus(whole, left);
    let hessians = vec2(hessian_of(left), hessian_of(right));
    if min(left.count, right.count) < p.least_rows || min(hessians.x, hessians.y) < plan.least_hessian {
        return 0.0;
    }
    let weights = hessians + plan.penalty;
    let values = vec2(gradient_of(left), gradient_of(right)) / weights;
    let gap = abs(values.x - values.y);
    let lighter = min(weights.x, weights.y);
    let heavier = max(weights.x, weights.y);
    let is_rounding = gap <= 4.0e-7 * max(abs(values.x), abs(values.y));
    // Never zero, since the root takes any allowed split if its gradients do not cancel.
    return max(select(gap * lighter * (heavier / (lighter + heavier)) * gap, 0.0, is_rounding), 1.0e-37);
}

{% if has_categories %}
// A category is ranked only if it holds this many rows' worth of hessian.
const LEAST_SUPPORT = {{ least_support }};
var<workgroup> ranking: array<f32, 256>;

// Returns this bin's place in the order of the categories' values, and how many have one.
fn rank_categories(own: Sums, whole: Sums, thread: u32) -> vec2<u32> {
    const UNRANKED = 3.0e38;
    let supported = hessian_of(own) * f32(whole.count) >= 0.9999997 * LEAST_SUPPORT * hessian_of(whole);
    let value = gradient_of(own) / (hessian_of(own) + plan.smoothing);
    let key = select(UNRANKED, value, supported && own.count > 0u);
    ranking[thread] = key;
    workgroupBarrier();
    var found = vec2(0u);
    for (var other = 0u; other < 256u; other++) {
        let rival = ranking[other];
        found += vec2(u32(rival < key || (rival == key && other > thread)), u32(rival < UNRANKED));
    }
    return found;
}
{% endif %}

fn search(own: Sums, feature: u32, out: u32, thread: u32) {
    let about = features[feature];
    let missing_bin = p.bins - 1u;
    scan(own, thread, thread);
    let whole = running[255];

    // Each thread tries two splits: forward, and then backward or with the missing values left.
    var place = thread;
    var other = plus(running[thread], minus(running[missing_bin], running[missing_bin - 1u]));
    var allowed = vec2(
        thread + 1u < about.bins + about.has_missing,
        thread + 1u < about.bins && about.has_missing == 1u,
    );
{% if has_categories %}
    var ranked = 0u;
    if about.is_categorical == 1u {
        let found = rank_categories(own, whole, thread);
        place = found.x;
        ranked = found.y;
        scan(own, place, thread);
        other = plus(minus(running[max(ranked, 1u) - 1u], running[place]), own);
        let half = select(0u, (ranked + 1u) / 2u, ranked > 1u);
        allowed = vec2(place < half, place < ranked && ranked - place < half);
    }
{% endif %}
    let forward = running[place];
    var merits = vec2(0.0);
    if allowed.x {
        merits.x = merit_of(forward, whole);
    }
    if allowed.y {
        merits.y = merit_of(other, whole);
    }
    let flip = select(511u, 256u, p.ascends == 1u && about.is_categorical == 0u);
    let key = select(place, place ^ flip, merits.y > merits.x);
    if thread < 8u {
        atomicStore(&bins_left[thread], 0u);
    }
    let best = key_of_best(max(merits.x, merits.y), key, thread);

    let backward = best > 255u;
    let cut = select(best, best ^ flip, backward);
    var goes_left = place <= cut || (backward && thread == missing_bin);
{% if has_categories %}
    if about.is_categorical == 1u {
        goes_left = select(place <= cut, place >= cut && place < ranked, backward);
    }
{% endif %}
    if goes_left {
        atomicOr(&bins_left[thread / 32u], 1u << (thread % 32u));
    }
    workgroupBarrier();
    if key == best {
        var split = Split(max(merits.x, merits.y), feature, cut, forward, whole, array<u32, 8>());
        if backward {
            split.left = other;
        }
        split.right = minus(whole, split.left);
{% for word in range(8) %}
        split.bins_left[{{ word }}] = atomicLoad(&bins_left[{{ word }}]);
{% endfor %}
        splits[out] = split;
    } else if best == NONE && thread == 0u {
        splits[out].merit = 0.0;
    }
}

fn take_fresh(place: u32) -> Sums {
    let sums = fresh[place];
    fresh[place] = Sums();
    return sums;
}

@compute @workgroup_size(256)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
) {
    let feature = group_number(id, grid);
    if feature >= p.groups || plan.request.count[0] == 0u {
        return;
    }
    let newest = min(plan.nodes, 2u);
    let first = plan.nodes - newest;
    let size = p.groups * p.bins;
    let place = feature * p.bins + thread;
    var left = Sums();
    var right = Sums();
    if thread < p.bins {
        left = take_fresh(place);
        if newest == 2u && p.keeps == 0u {
            right = take_fresh(size + place);
        } else if newest == 2u {
            // The smaller child's rows were added up, and the left child has its parent's slot.
            right = minus(kept[nodes[first].slot * size + place], left);
            if nodes[plan.parent].best.left.count >= nodes[plan.parent].best.right.count {
                let smaller = left;
                left = right;
                right = smaller;
            }
            kept[nodes[first + 1u].slot * size + place] = right;
        }
        if p.keeps == 1u {
            kept[nodes[first].slot * size + place] = left;
        }
    }

    for (var child = 0u; child < newest; child++) {
        let number = nodes[first + child].search;
        var wanted = number > 0u;
        if wanted && p.mask_words > 0u {
            wanted = ((masks[(number - 1u) * p.mask_words + feature / 32u] >> (feature % 32u)) & 1u) == 1u;
        }
        if wanted {
            search(left, feature, child * p.groups + feature, thread);
        } else if thread == 0u {
            splits[child * p.groups + feature].merit = 0.0;
        }
        left = right;
    }
}

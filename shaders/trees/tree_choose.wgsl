// Gives the newest nodes their best features, then splits the leaf with the highest gain.
//
// One workgroup does it all, and writes the plan that the next dispatches follow. So a tree grows
// best-first with no word from the host.

{% include "lib/tree.wgsl" %}
{% include "lib/workgroup_best.wgsl" %}

struct Params {
    features: u32,
    rows: u32,
    least_rows: u32,
    most_nodes: u32,
    deepest: u32,
    keeps: u32,
}

@group(0) @binding(0) var<uniform> p: Params;
@group(0) @binding(1) var<storage, read> splits: array<Split>;
@group(0) @binding(2) var<storage, read_write> plan: Plan;
@group(0) @binding(3) var<storage, read_write> nodes: array<Node>;
@group(0) @binding(4) var<storage, read_write> cursors: vec2<u32>;

// Adds the part of the gain that is the same for all of a node's splits.
fn gain_of(split: Split, is_root: bool) -> f32 {
    let whole = plus(split.left, split.right);
    let gradient = gradient_of(whole);
    let weight = hessian_of(whole) + plan.penalty;
    let pooled = gradient / (weight + plan.penalty) * gradient;
    // scikit-learn gives the root a value of zero, so it has no loss of its own to beat.
    let gain = select(0.0, split.merit, split.merit > 1.0e-37);
    return gain + select(-pooled * (plan.penalty / weight), pooled, is_root);
}

fn add_child(parent: Node, start: u32, count: u32, slot: u32, may_grow: bool) -> u32 {
    let searches = u32(may_grow && count / 2u >= p.least_rows);
    plan.searches += searches;
    nodes[plan.nodes] = Node(start, parent.depth + 1u, slot, 0u, searches * plan.searches, Split());
    plan.nodes += 1u;
    return searches;
}

fn split_node(number: u32) {
    let parent = nodes[number];
    let counts = vec2(parent.best.left.count, parent.best.right.count);
    let starts = parent.start + vec2(0u, counts.x);
    let may_grow = plan.nodes + 2u < p.most_nodes && parent.depth + 1u < p.deepest;
    let slot = (plan.nodes + 1u) / 2u;
    nodes[number].left = plan.nodes;
    var searches = add_child(parent, starts.x, counts.x, parent.slot, may_grow);
    searches |= add_child(parent, starts.y, counts.y, slot, may_grow);
    plan.parent = number;
    cursors = starts;

    let firsts = starts + parent.depth % 2u * p.rows;
    let order = select(vec2(0u, 1u), vec2(1u, 0u), p.keeps == 1u && counts.x >= counts.y);
    plan.request.in_order = 0u;
    plan.request.first = array(firsts[order.x], firsts[order.y]);
    plan.request.count = array(counts[order.x] * searches, counts[order.y] * searches);
}

// Gives one of the `newest` nodes, the last of `count`, the best of its features' splits.
fn choose_feature(child: u32, newest: u32, count: u32, thread: u32) {
    var merit = 0.0;
    var key = 0u;
    for (var feature = thread; child < newest && feature < p.features; feature += 256u) {
        if splits[child * p.features + feature].merit > merit {
            merit = splits[child * p.features + feature].merit;
            key = child * p.features + feature;
        }
    }
    let best = key_of_best(merit, key, thread);
    if thread == 0u && best != NONE {
        var split = splits[best];
        split.merit = gain_of(split, count == 1u);
        nodes[count - newest + child].best = split;
    }
}

@compute @workgroup_size(256)
fn main(@builtin(local_invocation_index) thread: u32) {
    let count = plan.nodes;
    let newest = select(0u, min(count, 2u), plan.request.count[0] > 0u);
    // Not a loop: FXC rejects one that holds a barrier and a loop bounded by writable storage.
    choose_feature(0u, newest, count, thread);
    choose_feature(1u, newest, count, thread);
    storageBarrier();

    var gain = 0.0;
    var leaf = 0u;
    for (var node = thread; node < count && count < p.most_nodes; node += 256u) {
        if nodes[node].left == 0u && nodes[node].best.merit > gain {
            gain = nodes[node].best.merit;
            leaf = node;
        }
    }
    let best = key_of_best(gain, leaf, thread);
    storageBarrier();
    if thread == 0u {
        plan.growing = u32(best != NONE);
        plan.request.count = array(0u, 0u);
        if best != NONE {
            split_node(best);
        }
    }
}

// The state of a growing tree. _kernels/trees/tree.py reads these layouts back.

{% include "lib/common.wgsl" %}
{% include "lib/fixed_point.wgsl" %}
{% include "lib/histogram_request.wgsl" %}

// Over some rows, in fixed point.
struct Sums {
    gradient_low: u32,
    gradient_high: u32,
    hessian_low: u32,
    hessian_high: u32,
    count: u32,
}

struct Split {
    // Zero if there is no split. It ranks splits; the host works the true gain out from the sums.
    merit: f32,
    feature: u32,
    bin: u32,
    left: Sums,
    right: Sums,
    // A bit for each bin whose rows go left, the bin of missing values included.
    bins_left: array<u32, 8>,
}

struct Node {
    // Its rows lie from here on in the half of the row list that its depth's parity picks.
    start: u32,
    depth: u32,
    // Where its histogram is kept.
    slot: u32,
    // Zero for a leaf. The right child is the next node.
    left: u32,
    // One more than the number of its feature mask, or zero if no split is looked for.
    search: u32,
    best: Split,
}

struct Plan {
    request: Request,
    // Whether `parent` has been split and its rows are still to be parted.
    growing: u32,
    parent: u32,
    // The newest nodes are the last two, or the root alone.
    nodes: u32,
    searches: u32,
    overflowed: u32,
    // In the units of `hessian_of`.
    penalty: f32,
    least_hessian: f32,
    smoothing: f32,
}

fn gradient_words(s: Sums) -> vec2<u32> {
    return vec2(s.gradient_low, s.gradient_high);
}

fn hessian_words(s: Sums) -> vec2<u32> {
    return vec2(s.hessian_low, s.hessian_high);
}

fn plus(a: Sums, b: Sums) -> Sums {
    let gradient = add64(gradient_words(a), gradient_words(b));
    let hessian = add64(hessian_words(a), hessian_words(b));
    return Sums(gradient.x, gradient.y, hessian.x, hessian.y, a.count + b.count);
}

fn minus(a: Sums, b: Sums) -> Sums {
    let gradient = negate64(gradient_words(b));
    let hessian = negate64(hessian_words(b));
    return plus(a, Sums(gradient.x, gradient.y, hessian.x, hessian.y, 0u - b.count));
}

// In these units the magnitudes of all the rows add up to about one, whatever the data's scale.
fn gradient_of(s: Sums) -> f32 {
    return from_fixed(gradient_words(s)) * power_of_two(-61);
}

fn hessian_of(s: Sums) -> f32 {
    return from_fixed(hessian_words(s)) * power_of_two(-61);
}

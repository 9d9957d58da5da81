// The records that the kernels of a forest's level share.
//
// Each node's rows are copied to consecutive places, and padded to whole runs of eight. A line has
// a key for every place: the rank of one drawn feature of the place's node. A node's part of a line
// is a segment. `items` holds the keys of all lines, and then the place that each key came from.

{% include "lib/common.wgsl" %}

struct Node {
    // Its stretch of the row list.
    start: u32,
    count: u32,
    key: u32,
    // How many features it has drawn before.
    drawn: u32,
    // A child must weigh this much, and under the Poisson criterion its sums must exceed that.
    least_weight: f32,
    least_sum: f32,
    first_run: u32,
    first_tile: u32,
    // The bits of its largest weight and largest weighted target, and whether its targets differ.
{% for field in ("top_weight", "top_value", "is_mixed") %}
    {{ field }}: {{ "atomic<u32>" if measures is defined else "u32" }},
{% endfor %}
}

// All zero between searches, so that every field can be a maximum.
struct Segment {
{% for field in ("feature", "has_missing", "not_low", "past_high", "merit", "not_cut") %}
    {{ field }}: {{ "u32" if reads_segments is defined else "atomic<u32>" }},
{% endfor %}
}

struct Split {
    // One more than a float's bits, or zero for no split. The gain is that float times 2^exponent.
    merit: u32,
    exponent: i32,
    feature: u32,
    // The ranks on either side of the cut. For a random split, the node's least and greatest.
    low: u32,
    high: u32,
    left_count: u32,
    // MISSING_RIGHT or MISSING_LEFT, or zero if no row lacks the feature.
    missing: u32,
    // Whether any feature that was drawn is not constant.
    varies: u32,
    // Counted from one, over all the passes of a search.
    line: u32,
}

const MISSING_RIGHT = 1u;
const MISSING_LEFT = 2u;
const PADDING = 0x7fffffffu;

// Brings the sum of any `count` floats, none larger than the one with these bits, below 2^61.
fn shift_of(top: u32, count: u32) -> i32 {
    return 186 - i32(firstLeadingBit(count)) - i32(top >> 23u);
}

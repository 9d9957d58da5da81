// A tree over a span's lanes, in a fixed order. Needs a type Partial, and merge() for two of them.

var<workgroup> lane_partials: array<Partial, 256>;

// Gives every lane the result.
fn merge_lanes(own: Partial, place: Place, thread: u32) -> Partial {
    lane_partials[thread] = own;
    for (var gap = p.lanes >> 1u; gap > 0u; gap >>= 1u) {
        workgroupBarrier();
        if place.lane < gap {
            lane_partials[thread] = merge(lane_partials[thread], lane_partials[thread + gap * place.stride]);
        }
    }
    workgroupBarrier();
    return lane_partials[thread - place.lane * place.stride];
}

// A tree over a span's lanes, in a fixed order. Needs a type Partial, and merge() for two of them.

var<workgroup> lane_partials: array<Partial, 256>;

// Gives every lane the result. Every thread stores in every round, because Metal can lose a store
// to workgroup memory that only some of them make.
fn merge_lanes(own: Partial, place: Place, thread: u32) -> Partial {
    var total = own;
    for (var gap = p.lanes >> 1u; gap > 0u; gap >>= 1u) {
        lane_partials[thread] = total;
        workgroupBarrier();
        if place.lane < gap {
            total = merge(total, lane_partials[thread + gap * place.stride]);
        }
        workgroupBarrier();
    }
    lane_partials[thread] = total;
    workgroupBarrier();
    return lane_partials[thread - place.lane * place.stride];
}

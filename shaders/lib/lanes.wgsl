// Shares lines out over a workgroup of 256, so that one long line fills a GPU as many short ones do.
//
// A line is cut into spans, and `lanes` threads share a span. Neighbouring threads read neighbouring
// memory whichever axis the lines run along. Params needs the fields of lib/lane_fields.wgsl.

const COMPONENTS = vec4(0u, 1u, 2u, 3u);

struct Place {
    outer: u32,
    inner: u32,
    lane: u32,
    // From one lane's thread to the next's.
    stride: u32,
    part: u32,
    // Threads past the last line have an empty span, since they must still reach every barrier.
    begin: u32,
    end: u32,
    live: bool,
}

fn place_of(group: u32, thread: u32) -> Place {
    let side_by_side = 256u / p.lanes;
    let along = p.along == 1u;
    let line = group / p.spans * side_by_side + select(thread % side_by_side, thread / p.lanes, along);
    let lane = select(thread / side_by_side, thread % p.lanes, along);
    let part = group % p.spans;
    let live = line < p.lines;
    let end = select(0u, min(p.length, (part + 1u) * p.span), live);
    return Place(line / p.inner, line % p.inner, lane, select(side_by_side, 1u, along), part, part * p.span, end, live);
}

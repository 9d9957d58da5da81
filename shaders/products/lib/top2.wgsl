// Keeps the two lowest scores of each row of a tiled product, and the column of the lowest.
//
// Needs: tile_loads.wgsl, and ABOVE_ALL, a constant that no score reaches.

// One thread's, for four rows.
struct Top2 {
    best: vec4<f32>,
    second: vec4<f32>,
    argmin: vec4<u32>,
}

struct Lowest {
    best: f32,
    second: f32,
    argmin: u32,
}

var<workgroup> argmins: array<vec4<u32>, {{ tile.threads }}>;

fn insert(top: Top2, column: u32, scores: vec4<f32>) -> Top2 {
    return Top2(
        min(top.best, scores),
        min(top.second, max(top.best, scores)),
        select(top.argmin, vec4(column), scores < top.best),
    );
}

// The operands' tiles must be free by now, since fresh memory for the scores would pass 16 KiB.
fn share(thread: u32, top: Top2) {
    tile_a[thread / {{ tile.rows // 4 }}u][thread % {{ tile.rows // 4 }}u] = top.best;
    tile_b[thread / {{ tile.cols // 4 }}u][thread % {{ tile.cols // 4 }}u] = top.second;
    argmins[thread] = top.argmin;
}

// Merges what the threads have shared for this row of a block.
fn merged(row: u32) -> Lowest {
    let first = row / 4u * {{ tile.across }}u;
    let lane = row % 4u;
    var best = ABOVE_ALL;
    var second = ABOVE_ALL;
    var argmin = 0u;
    for (var other = first; other < first + {{ tile.across }}u; other++) {
        let score = tile_a[other / {{ tile.rows // 4 }}u][other % {{ tile.rows // 4 }}u][lane];
        second = min(min(second, tile_b[other / {{ tile.cols // 4 }}u][other % {{ tile.cols // 4 }}u][lane]), max(best, score));
        argmin = select(argmin, argmins[other][lane], score < best);
        best = min(best, score);
    }
    return Lowest(best, second, argmin);
}

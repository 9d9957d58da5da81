    // The product of one tile in a run of them, included inside the run's loop. Its last round
    // fetches for the following tile, so tile_prefetch.wgsl comes only once, before the loop.
    //
    // Needs: also stride_a and stride_b, by which the origins move. No operand may be gathered.
{% include "lib/tile_sums.wgsl" %}
    for (var k0 = k_begin; k0 < k_end; k0 += {{ tile.depth }}u) {
        let is_last = k0 + {{ tile.depth }}u >= k_end;
        let next_a = origin_a + select(0u, stride_a, is_last);
        let next_b = origin_b + select(0u, stride_b, is_last);
        let next_k = select(k0 + {{ tile.depth }}u, k_begin, is_last);
{% include "lib/tile_round.wgsl" %}
    }

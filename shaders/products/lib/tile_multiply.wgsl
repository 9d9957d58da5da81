    // The product of one tile, included inside a function.
    //
    // Needs: as tile_prefetch.wgsl. Gives: what that and tile_sums.wgsl give.
{% include "lib/tile_prefetch.wgsl" %}
{% include "lib/tile_sums.wgsl" %}
    for (var k0 = k_begin; k0 < k_end; k0 += {{ tile.depth }}u) {
        let next_a = origin_a;
        let next_b = origin_b;
        let next_k = k0 + {{ tile.depth }}u;
{% include "lib/tile_round.wgsl" %}
    }

        // One round of the tiled product, included inside a loop. It is written out in full, so
        // that its speed does not rest on a driver's unrolling.
{% include "lib/tile_advance.wgsl" %}
{% for k in range(0, tile.slice_depth, 4) %}
        {
            const k = {{ k }}u;
{% include "lib/tile_block_product.wgsl" %}
        }
{% endfor %}
        workgroupBarrier();

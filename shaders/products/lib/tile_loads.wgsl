// The loading half of the tiled product: the workgroup's tiles, and how they fill.
//
// Each operand is a matrix of `width` (m for a, n for b) by depth (k). Its lines run along
// whichever of the two is contiguous, and are read four elements at a time. A tile is a grid of
// 4 x 4 blocks that keep their memory order; the multiply transposes them by naming components.
// So no transpose is ever stored, and no two threads write parts of one vector.
//
// A loader's `fetch` only starts its loads. Nothing looks at the values until `unpack`, a round
// later, so the multiply runs while they are in flight.

{% for x in operands %}
// Two indices, because naga clamps each one that is not constant: this way the multiply's reads
// share one clamp. Slices lie side by side. Padding spreads a column over the memory banks.
var<workgroup> tile_{{ x.name }}: array<array<vec4<f32>, {{ tile.pitch(x.width) }}>, {{ tile.slice_depth }}>;

{% include "lib/tile_load_" ~ x.source ~ ".wgsl" %}

fn stash_{{ x.name }}(slot: u32, values: vec4<f32>) {
{% if x.along_depth %}
    let line = slot / {{ tile.depth // 4 }}u;
    let row = slot % {{ tile.depth // 4 }}u * 4u + line % 4u;
    let quad = line / 4u;
{% else %}
    let row = slot / {{ x.width // 4 }}u;
    let quad = slot % {{ x.width // 4 }}u;
{% endif %}
{% if tile.slices > 1 %}
    tile_{{ x.name }}[row % {{ tile.slice_depth }}u][row / {{ tile.slice_depth }}u * {{ x.width // 4 + 1 }}u + quad] = values;
{% else %}
    tile_{{ x.name }}[row][quad] = values;
{% endif %}
}

{% endfor %}

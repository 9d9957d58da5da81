// The loading half of the tiled product: bindings 1 to 3, the workgroup's tiles, and how they fill.
//
// Each operand is a matrix of `width` (m for a, n for b) by depth (k). Its lines run along
// whichever of the two is contiguous, and are read four elements at a time. A tile is a grid of
// 4 x 4 blocks that keep their memory order; the multiply transposes them by naming components.
// So no transpose is ever stored, and no two threads write parts of one vector.
//
// Params needs: a, b (Views whose rows are the lines), m, n, and `lines` (a View) when gathering.

{% if operands[0].gathered %}
@group(0) @binding(3) var<storage, read> lines: array<u32>;
{% endif %}

{% for x in operands %}
// One vector of padding per row spreads a column over the memory banks.
const PITCH_{{ x.name }} = {{ x.width // 4 + 1 }}u;
var<workgroup> tile_{{ x.name }}: array<vec4<f32>, {{ tile.depth * (x.width // 4 + 1) }}>;

{% if x.source == "int8" %}
{% include "lib/tile_load_int8.wgsl" %}
{% elif x.source == "windows" %}
{% include "lib/tile_load_windows.wgsl" %}
{% else %}
@group(0) @binding({{ loop.index }}) var<storage, read> {{ x.name }}: array<vec4<f32>>;

// Reads `count` consecutive elements, at most four, and zeros for the rest.
fn read_{{ x.name }}(index: u32, count: u32) -> vec4<f32> {
    var values = {{ x.name }}[index >> 2u];
    // Lines that do not start on a vector are pieced together from two.
    let shift = index & 3u;
    if shift != 0u {
        let next = {{ x.name }}[(index + min(count, 4u) - 1u) >> 2u];
        let far = select(vec4(values.zw, next.xy), vec4(values.w, next.xyz), shift == 3u);
        values = select(far, vec4(values.yzw, next.x), shift == 1u);
    }
    return select(vec4(0.0), values, vec4(0u, 1u, 2u, 3u) < vec4(count));
}

// Fetches vector number `slot` of the tile whose corner is at (origin, k0).
fn fetch_{{ x.name }}(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32) -> vec4<f32> {
{% if x.along_depth %}
    var line = origin + slot / {{ tile.depth // 4 }}u;
    let start = k0 + slot % {{ tile.depth // 4 }}u * 4u;
    let lines_end = p.{{ x.extent }};
    let line_end = k_end;
{% else %}
    var line = k0 + slot / {{ x.width // 4 }}u;
    let start = origin + slot % {{ x.width // 4 }}u * 4u;
    let lines_end = k_end;
    let line_end = p.{{ x.extent }};
{% endif %}
    var values = vec4(0.0);
    if line < lines_end {
{% if x.gathered %}
        line = lines[at(p.lines, 0u, batch, line)];
{% endif %}
        if start < line_end {
            let index = p.{{ x.name }}.offset + batch * p.{{ x.name }}.batch + line * p.{{ x.name }}.row;
            values = read_{{ x.name }}(index + start, line_end - start);
        }
{% if x.ones %}
        // One more row, of ones, makes the product sum the columns of b as well.
        values = select(values, vec4(1.0), start + vec4(0u, 1u, 2u, 3u) == vec4(line_end));
{% endif %}
    }
    return values;
}
{% endif %}

fn stash_{{ x.name }}(slot: u32, values: vec4<f32>) {
{% if x.along_depth %}
    let line = slot / {{ tile.depth // 4 }}u;
    let row = slot % {{ tile.depth // 4 }}u * 4u + line % 4u;
    tile_{{ x.name }}[row * PITCH_{{ x.name }} + line / 4u] = values;
{% else %}
    tile_{{ x.name }}[slot / {{ x.width // 4 }}u * PITCH_{{ x.name }} + slot % {{ x.width // 4 }}u] = values;
{% endif %}
}

{% endfor %}

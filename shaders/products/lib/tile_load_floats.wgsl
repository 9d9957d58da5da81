// Loads the operand x from floats. Where its lines start on vectors, a load takes 128 bits.
//
// Params needs: a View of x's name whose rows are the lines, x's extent, and `lines` to gather.

@group(0) @binding({{ x.binding }}) var<storage, read> {{ x.name }}: array<{{ "vec4<f32>" if x.aligned else "f32" }}>;

struct Fetched_{{ x.name }} {
    values: vec4<f32>,
    // How many elements were left in the line. Negative outside the matrix.
    left: i32,
}

// Vector number `slot` of the tile at (origin, k0): its line, its place there, and their ends.
fn place_{{ x.name }}(slot: u32, origin: u32, k0: u32, k_end: u32) -> vec4<u32> {
{% if x.along_depth %}
    return vec4(origin + slot / {{ tile.depth // 4 }}u, k0 + slot % {{ tile.depth // 4 }}u * 4u, p.{{ x.extent }}, k_end);
{% else %}
    return vec4(k0 + slot / {{ x.width // 4 }}u, origin + slot % {{ x.width // 4 }}u * 4u, k_end, p.{{ x.extent }});
{% endif %}
}

{% if x.gathered %}
@group(0) @binding(3) var<storage, read> lines: array<u32>;

fn look_up_line(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32) -> u32 {
    let place = place_{{ x.name }}(slot, origin, k0, k_end);
    return lines[at(p.lines, 0u, batch, select(0u, place.x, place.x < place.z))];
}

{% endif %}
fn fetch_{{ x.name }}(slot: u32, batch: u32, origin: u32, k0: u32, k_end: u32{{ ", line: u32" if x.gathered }}) -> Fetched_{{ x.name }} {
    let place = place_{{ x.name }}(slot, origin, k0, k_end);
    let left = select(-1, i32(place.w - place.y), place.x < place.z);
    let start = at(p.{{ x.name }}, batch, {{ "line" if x.gathered else "place.x" }}, 0u);
{% if x.aligned %}
    return Fetched_{{ x.name }}({{ x.name }}[select(0u, (start + place.y) / 4u, left > 0)], left);
{% else %}
    let i = select(vec4(0u), start + (place.y + vec4(0u, 1u, 2u, 3u)) * p.{{ x.name }}.col, vec4(0, 1, 2, 3) < vec4(left));
    return Fetched_{{ x.name }}(vec4({{ x.name }}[i.x], {{ x.name }}[i.y], {{ x.name }}[i.z], {{ x.name }}[i.w]), left);
{% endif %}
}

fn unpack_{{ x.name }}(fetched: Fetched_{{ x.name }}) -> vec4<f32> {
{% if x.ones %}
    // One more row, of ones, makes the product sum the columns of b as well.
    let outside = vec4<f32>(vec4(0, 1, 2, 3) == vec4(fetched.left));
{% else %}
    let outside = vec4(0.0);
{% endif %}
    return select(outside, fetched.values, vec4(0, 1, 2, 3) < vec4(fetched.left));
}

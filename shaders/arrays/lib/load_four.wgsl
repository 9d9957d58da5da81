// Loads four elements that lie `step` apart, from `source: array<Four>`. p.reading says which way
// will do. Nothing past element `last` of the four is asked for, and what stands there is undefined.

const ALIGNED = 0u;
const SHIFTED = 1u;

// The four are one vec4.
fn load_aligned(place: u32, step: u32, last: u32) -> Four {
    return source[place / 4u];
}

// They are neighbours, in one vec4 or two.
fn load_shifted(place: u32, step: u32, last: u32) -> Four {
    let low = source[place / 4u];
    let high = source[(place + last) / 4u];
    let far = place % 4u >= 2u;
    let four = select(low, Four(low.zw, high.xy), far);
    return select(four, Four(four.yzw, select(high.x, high.z, far)), place % 2u == 1u);
}

fn load_strided(place: u32, step: u32, last: u32) -> Four {
    let places = place + min(COMPONENTS, vec4(last)) * step;
    return Four({% for c in "xyzw" %}source[places.{{ c }} / 4u][places.{{ c }} % 4u], {% endfor %});
}

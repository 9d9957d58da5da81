// Where a tensor lies in its buffer, and the strides of its last three axes, in elements.
struct View {
    offset: u32,
    batch: u32,
    row: u32,
    col: u32,
}

// One number for each of up to eight axes.
struct Axes {
    low: vec4<u32>,
    high: vec4<u32>,
}

// A small table that travels with a kernel's arguments.
alias Words = array<vec4<u32>, 64>;

fn at(view: View, batch: u32, row: u32, col: u32) -> u32 {
    return view.offset + batch * view.batch + row * view.row + col * view.col;
}

// A grid is folded into two dimensions once it passes 65,535 workgroups.
fn group_number(id: vec3<u32>, grid: vec3<u32>) -> u32 {
    return id.y * grid.x + id.x;
}

fn ceil_div(a: u32, b: u32) -> u32 {
    return (a + b - 1u) / b;
}

// A function, because infinity and NaN may not be constants.
fn float_of(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

const INFINITY = 0x7f800000u;
const MINUS_INFINITY = 0xff800000u;
const NOT_A_NUMBER = 0x7fc00000u;
const LOWEST = -3.40282346e38;

// By the bits, because compilers drop `x != x`.
fn is_nan(x: f32) -> bool {
    return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u;
}

fn is_nan4(x: vec4<f32>) -> vec4<bool> {
    return (bitcast<vec4<u32>>(x) & vec4(0x7fffffffu)) > vec4(0x7f800000u);
}

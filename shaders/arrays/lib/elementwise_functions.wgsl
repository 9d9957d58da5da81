// The steps of an elementwise formula, on four elements at a time, named <step>_<type>.
// Booleans are the integers 0 and 1. Drivers differ at NaN and infinity, so those go by the bits.

{% include "lib/activations.wgsl" %}
{% include "lib/slopes.wgsl" %}

alias vec_f32 = vec4<f32>;
alias vec_i32 = vec4<i32>;

fn four(bits: u32) -> vec_f32 {
    return vec4(float_of(bits));
}

fn has_bits(x: vec_f32, bits: u32) -> vec4<bool> {
    return bitcast<vec4<u32>>(x) == vec4(bits);
}

fn keep_nan(y: vec_f32, x: vec_f32) -> vec_f32 {
    return select(y, x, is_nan4(x));
}

fn unordered_f32(a: vec_f32, b: vec_f32) -> vec4<bool> {
    return is_nan4(a) | is_nan4(b);
}

fn unordered_i32(a: vec_i32, b: vec_i32) -> vec4<bool> {
    return vec4(false);
}

{% for t in ("f32", "i32") %}
{% for name, sign in (("add", "+"), ("subtract", "-"), ("multiply", "*")) %}
fn {{ name }}_{{ t }}(a: vec_{{ t }}, b: vec_{{ t }}) -> vec_{{ t }} {
    return a {{ sign }} b;
}
{% endfor %}
{% for name, sign in (("equal", "=="), ("less", "<"), ("less_equal", "<="), ("greater", ">"), ("greater_equal", ">=")) %}
fn {{ name }}_{{ t }}(a: vec_{{ t }}, b: vec_{{ t }}) -> vec_i32 {
    return vec_i32((a {{ sign }} b) & !unordered_{{ t }}(a, b));
}
{% endfor %}
{% for name, builtin in (("maximum", "max"), ("minimum", "min")) %}
fn {{ name }}_{{ t }}(a: vec_{{ t }}, b: vec_{{ t }}) -> vec_{{ t }} {
    return {{ "keep_nan(keep_nan(%s(a, b), b), a)" % builtin if t == "f32" else builtin ~ "(a, b)" }};
}
{% endfor %}
fn not_equal_{{ t }}(a: vec_{{ t }}, b: vec_{{ t }}) -> vec_i32 {
    return 1 - equal_{{ t }}(a, b);
}
fn negative_{{ t }}(x: vec_{{ t }}) -> vec_{{ t }} {
    return -x;
}
fn abs_{{ t }}(x: vec_{{ t }}) -> vec_{{ t }} {
    return abs(x);
}
fn copy_{{ t }}(x: vec_{{ t }}) -> vec_{{ t }} {
    return x;
}
fn relu_{{ t }}(x: vec_{{ t }}) -> vec_{{ t }} {
    return maximum_{{ t }}(x, vec_{{ t }}());
}
fn where_{{ t }}(condition: vec4<bool>, a: vec_{{ t }}, b: vec_{{ t }}) -> vec_{{ t }} {
    return select(b, a, condition);
}
{% endfor %}

{% for name in ("logistic", "tanh", "silu", "gelu") %}
fn {{ name }}_f32(x: vec_f32) -> vec_f32 {
{% if name == "tanh" %}
    // The series would lose the sign of a zero.
    return select(tanh4(x), x, is_nan4(x) | (x == vec4(0.0)));
{% else %}
    return keep_nan({{ name }}4(x), x);
{% endif %}
}
fn {{ name }}_slope_f32(x: vec_f32) -> vec_f32 {
    return keep_nan({{ name }}_slope4(x), x);
}
{% endfor %}

fn divide_f32(a: vec_f32, b: vec_f32) -> vec_f32 {
    // WGSL promises nothing for a divisor beyond 2^126.
    let shrink = select(vec4(1.0), vec4(0.25), abs(b) > vec4(8.0e37));
    return (a * shrink) / (b * shrink);
}

fn exp_f32(x: vec_f32) -> vec_f32 {
    // Some drivers overflow early, so the largest powers are taken in two factors.
    let large = x > vec4(80.0);
    let y = exp(clamp(select(x, x - 16.0, large), vec4(-110.0), vec4(80.0)));
    return keep_nan(select(y, y * 8886110.5, large), x);
}

// The built-in has an absolute error near one, where the logarithm itself vanishes.
fn log_f32(x: vec_f32) -> vec_f32 {
    let s = (x - 1.0) / (x + 1.0);
    let q = s * s;
    let series = 2.0 * s * (1.0 + q * (0.33333333 + q * (0.2 + q * (0.14285714 + q * (0.11111111 + q * (0.09090909 + q * 0.07692308))))));
    var y = select(log(x), series, (x > vec4(0.5)) & (x < vec4(2.0)));
    y = select(y, four(MINUS_INFINITY), x == vec4(0.0));
    y = select(y, four(NOT_A_NUMBER), x < vec4(0.0));
    return select(y, x, is_nan4(x) | has_bits(x, INFINITY));
}

fn sqrt_f32(x: vec_f32) -> vec_f32 {
    let y = select(sqrt(x), four(NOT_A_NUMBER), x < vec4(0.0));
    return select(y, x, is_nan4(x) | has_bits(x, INFINITY) | (x == vec4(0.0)));
}

{% for t, bits in (("f32", 4), ("i32", 31)) %}
fn by_squaring_{{ t }}(x: vec_{{ t }}, exponent: vec_i32) -> vec_{{ t }} {
    var square = x;
    var y = vec4({{ t }}(1));
    for (var bit = 0u; bit < {{ bits }}u; bit++) {
        y = select(y, y * square, ((exponent >> vec4(bit)) & vec4(1)) == vec4(1));
        square *= square;
    }
    return y;
}
{% endfor %}

// A negative power rounds toward zero, as in PyTorch.
fn pow_i32(x: vec_i32, exponent: vec_i32) -> vec_i32 {
    return select(by_squaring_i32(x, abs(exponent)), vec4(0), (exponent < vec4(0)) & (abs(x) != vec4(1)));
}

// C's rules. The built-in is undefined unless x is positive, and is not exact even for squares.
fn pow_f32(x: vec_f32, exponent: vec_f32) -> vec_f32 {
    let whole = (exponent == trunc(exponent)) & !is_nan4(exponent);
    let odd = whole & (fract(0.5 * exponent) == vec4(0.5));
    let size = abs(x);
    var y = select(exp_f32(exponent * log_f32(size)), vec4(1.0), (size == vec4(1.0)) & !is_nan4(x));
    let small = whole & (abs(exponent) < vec4(16.0));
    let base = select(size, divide_f32(vec4(1.0), size), exponent < vec4(0.0));
    y = select(y, by_squaring_f32(base, vec_i32(select(vec4(0.0), abs(exponent), small))), small);
    y = select(y, -y, odd & (bitcast<vec_i32>(x) < vec4(0)));
    return select(y, four(NOT_A_NUMBER), (x < vec4(0.0)) & !whole & !has_bits(x, MINUS_INFINITY));
}

// The nearest of int8's symmetric values, and zero for NaN.
fn quantize_f32(x: vec_f32) -> vec_i32 {
    return vec_i32(select(round(clamp(x, vec4(-127.0), vec4(127.0))), vec4(0.0), is_nan4(x)));
}

// What a result becomes in its own dtype.
fn as_float32(x: vec_f32) -> vec_f32 {
    return x;
}

fn as_int32(x: vec_i32) -> vec_i32 {
    return x;
}

fn as_int8(x: vec_i32) -> vec_i32 {
    return (x << vec4(24u)) >> vec4(24u);
}

fn as_bool(x: vec_i32) -> vec_i32 {
    return vec_i32(x != vec4(0));
}

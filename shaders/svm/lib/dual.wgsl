// What the kernels of the dual solver share. _kernels/svm/smo.py fills these records.

const NONE = 0xffffffffu;
const WORKING_SET = 256u;
const HUGE = 3.0e38;

// Its variables, from `start`, stand for the columns of one class and then those of another.
struct Problem {
    start: u32,
    size: u32,
    first_size: u32,
    first_class: u32,
    second_class: u32,
    first_column: u32,
    second_column: u32,
    epsilon: f32,
    tol: f32,
    // The gap that rounding leaves: a constant, and a factor of the largest coefficient.
    noise: f32,
    noise_factor: f32,
    unused: u32,
}

// A variable's coefficient is the change since the host last checked it, and these move with it.
struct Bounds {
    low: f32,
    high: f32,
    // Where the whole coefficient is zero, and the slope of the loss jumps.
    kink: f32,
    // Was taken off the residual, plus or minus epsilon, so that a slope near zero keeps its digits.
    offset: f32,
}

struct Variable {
    coef: f32,
    residual: f32,
    // Bounds what the updates' roundings have added to the residual.
    error: f32,
}

struct Status {
    rounds: u32,
    iterations: u32,
    is_done: u32,
    // Between the steepest slopes.
    middle: f32,
}

fn column_of(problem: Problem, variable: u32) -> u32 {
    let in_second = problem.second_column + variable - problem.first_size;
    return select(in_second, problem.first_column + variable, variable < problem.first_size);
}

// The gain from raising a coefficient and the loss from lowering it, for each unit.
fn slopes(coef: f32, residual: f32, bounds: Bounds, epsilon: f32) -> vec2<f32> {
    let up = residual + (bounds.offset + select(epsilon, -epsilon, coef >= bounds.kink));
    let down = residual + (bounds.offset + select(-epsilon, epsilon, coef <= bounds.kink));
    return vec2(select(-HUGE, up, coef < bounds.high), select(HUGE, down, coef > bounds.low));
}

// Unsigned integers that are ordered as the floats are.
fn ordered(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    return select(~bits, bits | 0x80000000u, bits < 0x80000000u);
}

fn float_from(key: u32) -> f32 {
    return bitcast<f32>(select(~key, key & 0x7fffffffu, key >= 0x80000000u));
}

// A slot's number in the cache has this bit set, so that zero means that the row is not there.
const CACHED = 0x80000000u;

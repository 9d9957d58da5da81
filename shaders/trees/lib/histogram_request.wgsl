// What the histogram kernel is to add up. It lies on the device, so a kernel can write it.
struct Request {
    gradient_shift: i32,
    hessian_shift: i32,
    // Whether a place in the list of rows holds its own number, so that the list is not read.
    in_order: u32,
    // For each of up to two histograms, a stretch of that list.
    first: array<u32, 2>,
    count: array<u32, 2>,
}

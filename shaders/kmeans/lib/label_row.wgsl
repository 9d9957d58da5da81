const DOUBTFUL = -1;
const ABOVE_ALL = 1.0e38;

// Labels a row from its two lowest scores, and lists it if it changes or is in doubt.
fn label_row(row: u32, argmin: u32, best: f32, second: f32) {
    let slack = centre_terms[p.centre_terms.offset / 2u + argmin].y
        + row_terms[p.row_terms.offset / 2u + row].y;
    let label = select(DOUBTFUL, i32(argmin), best + slack < second);
    if label == DOUBTFUL || label != labels[p.labels.offset + row] {
        labels[p.labels.offset + row] = label;
        let place = p.listed.offset + 2u * atomicAdd(&count[0], 1u);
        listed[place] = i32(row);
        listed[place + 1u] = label;
    }
}

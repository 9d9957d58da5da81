// Tiles are visited in bands of this many rows, so that neighbours in time share cached operands.
const BAND = 8u;

// The first row and column of tile number `tile`, in a matrix of `rows` by `cols`.
fn tile_origin(tile: u32, rows: u32, cols: u32) -> vec2<u32> {
    let per_band = BAND * ceil_div(cols, {{ tile.cols }}u);
    let band_top = tile / per_band * BAND;
    let band_rows = min(BAND, ceil_div(rows, {{ tile.rows }}u) - band_top);
    let in_band = tile % per_band;
    return vec2((band_top + in_band % band_rows) * {{ tile.rows }}u, in_band / band_rows * {{ tile.cols }}u);
}

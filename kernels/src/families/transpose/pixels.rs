//! Tiles for pixels that are shorter than a lane and follow each other.
//!
//! A pixel is padded to a power of two of `N` channels for zipping, so that a lane holds whole
//! pixels. One shuffle within the lane adds or removes that padding. The tile's `4 * N` lanes then
//! lie more than 8 bytes apart in memory, and overlap; only the last needs care.

use super::grid::Nest;
use super::tiles::{EVEN, Place, RAGGED, Rows, TABLED, Tile, Writer};
use crate::kernel::prepare_store;
use crate::machine::{LANE, LINE};
use crate::simd::{Shuffle, Words, copy_ends, inlined, opaque, unrolled, zip_rows};

/// In a table of picks: a zero byte.
const ZERO: u8 = 0x80;

/// Pixels of `channels` elements of `width` bytes, `pitch` bytes apart.
#[derive(Clone, Copy, Debug)]
pub struct Pixels {
    pub channels: usize,
    pub width: usize,
    pub pitch: usize,
}

impl Pixels {
    /// The `N` of their tiles.
    pub fn padded_channels(self) -> usize {
        (self.pitch / self.width).next_power_of_two()
    }

    fn per_lane(self) -> usize {
        LANE / (self.padded_channels() * self.width)
    }

    /// From the first pixel of one lane to that of the next.
    pub fn lane_step(self) -> usize {
        self.per_lane() * self.pitch
    }

    /// The bytes that a whole lane reaches past its last pixel.
    pub fn excess(self) -> usize {
        LANE - (self.lane_step() - self.pitch + self.channels * self.width)
    }

    /// Picks that drop the padding from zipped pixels.
    pub fn compacting_picks(self) -> [u8; LINE] {
        let padded = self.padded_channels() * self.width;
        std::array::from_fn(|i| match i % LANE {
            byte if byte < self.lane_step() => {
                (byte / self.pitch * padded + byte % self.pitch) as u8
            }
            _ => ZERO,
        })
    }

    /// Picks that sort a lane's pixels by channel; then the same for a tile's last line of lanes,
    /// whose last lane is loaded so as to end with its pixels.
    pub fn sorting_picks(self) -> [[u8; LINE]; 2] {
        let per_channel = self.per_lane() * self.width;
        let pick = |i: usize, earlier: usize| {
            let (channel, byte) = (i % LANE / per_channel, i % per_channel);
            let pixel = byte / self.width * self.pitch;
            match channel < self.channels {
                true => (earlier + pixel + channel * self.width + byte % self.width) as u8,
                false => ZERO,
            }
        };
        let earlier = |i: usize| if i < LINE - LANE { 0 } else { self.excess() };
        [
            std::array::from_fn(|i| pick(i, 0)),
            std::array::from_fn(|i| pick(i, earlier(i))),
        ]
    }
}

/// A line from each plane becomes pixels. `E` is the bytes of an element.
pub struct Interleave<const E: usize, const N: usize>;

impl<V: Shuffle, const E: usize, const N: usize> Tile<V> for Interleave<E, N> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, _: Writer) {
        let (step, mut to) = (nest.packing.row_bytes, place.dst);
        debug_assert!((LANE / 2 + 1..LANE).contains(&step));
        // SAFETY: this shape is planned only where x spans a line and pixels follow each other. A
        // store reaches into the next lane's place, which is written later; the last one does not.
        unsafe {
            let picks = V::load(nest.packing.picks[0].as_ptr());
            for part in 0..V::PER_LINE {
                let mut zipped = zip_rows::<V, E, N>(inlined!(|y| V::load(
                    place.source::<RAGGED>(y).add(part * V::BYTES)
                )));
                if E * N < LANE {
                    unrolled!(N, |i| zipped[i] = zipped[i].shuffle_lanes(picks));
                }
                unrolled!(V::LANES <= 4, |lane| {
                    unrolled!(N, |i| {
                        if i == N - 1 && lane == V::LANES - 1 && part == V::PER_LINE - 1 {
                            let mut last = [0; LANE];
                            zipped[i].store_lane(lane, last.as_mut_ptr());
                            copy_ends::<8>(last.as_ptr(), to, step);
                        } else {
                            zipped[i].store_lane(lane, to);
                            to = opaque(to.add(step)).cast_mut();
                        }
                    });
                });
            }
        }
    }
}

/// Pixels become a line of each plane. A lane holds `W` bytes of each channel.
pub struct Deinterleave<const W: usize, const N: usize>;

impl<V: Shuffle, const W: usize, const N: usize> Tile<V> for Deinterleave<W, N> {
    #[inline(always)]
    unsafe fn run(place: Place, nest: &Nest, writer: Writer) {
        let (packing, channels) = (&nest.packing, nest.slides[0].tile);
        let lanes = Place {
            pitches: [packing.row_bytes as isize, 0],
            ..place
        };
        // SAFETY: this shape is planned only where y spans a line, and no lane but the last could
        // reach past the tile's pixels. That one is loaded early enough not to.
        unsafe {
            let mut zipped = [[V::splat(0); N]; 4];
            unrolled!(V::PER_LINE <= 4, |part| {
                zipped[part] = zip_rows::<V, W, N>(inlined!(|i| {
                    let index = |lane: usize| (part * V::LANES + lane) * N + i;
                    let is_last = |lane: usize| index(lane) == 4 * N - 1;
                    let loaded = V::load_lanes(inlined!(|lane| {
                        let earlier = if is_last(lane) { packing.excess } else { 0 };
                        lanes.source::<EVEN>(index(lane)).sub(earlier)
                    }));
                    let picks = &packing.picks[usize::from(is_last(V::LANES - 1))];
                    loaded.shuffle_lanes(V::load(picks.as_ptr().add(LINE - V::BYTES)))
                }));
            });
            let planes = place.destinations::<TABLED>(N, |x| x);
            writer.write(inlined!(|how: Rows| {
                unrolled!(N, |x| if x < channels {
                    how.put(inlined!(|part: usize| zipped[part][x]), planes[x], x);
                });
            }));
        }
    }
}

/// Transposes whole pixels that would have `E` bytes with a fourth channel, `N` of them to a lane.
pub struct Triples<const E: usize, const N: usize>;

/// The bytes of a lane's pixels.
const TRIPLES: usize = LANE / 4 * 3;

/// Picks that add the fourth channel to pixels that start this far into a lane; or that drop it.
const fn triple_picks(padded: usize, start: usize, adds: bool) -> [u8; LINE] {
    let (mut picks, mut i, width) = ([ZERO; LINE], 0, padded / 4 * 3);
    while i < LINE {
        let byte = i % LANE;
        if adds && byte % padded < width {
            picks[i] = (start + byte / padded * width + byte % padded) as u8;
        } else if !adds && byte < TRIPLES {
            picks[i] = (byte / width * padded + byte % width) as u8;
        }
        i += 1;
    }
    picks
}

impl<V: Words, const E: usize, const N: usize> Tile<V> for Triples<E, N> {
    #[inline(always)]
    unsafe fn run(place: Place, _: &Nest, _: Writer) {
        // SAFETY: this shape is planned only where both axes span a tile. The last column is loaded
        // early enough to end with it. A store's spare bytes are written again by the next.
        unsafe {
            let picks = inlined!(|table: &[u8; LINE]| V::load(table.as_ptr()));
            let dropping = picks(const { &triple_picks(E, 0, false) });
            unrolled!(4, |column| {
                let (early, adding) = match column {
                    3 => (
                        LANE - TRIPLES,
                        const { &triple_picks(E, LANE - TRIPLES, true) },
                    ),
                    _ => (0, const { &triple_picks(E, 0, true) }),
                };
                let rows = place.destinations::<TABLED>(N, |x| column * N + x);
                unrolled!(V::PER_LINE <= 4, |part| {
                    let zipped = zip_rows::<V, E, N>(inlined!(|i| {
                        let row = inlined!(|lane| (part * V::LANES + lane) * N + i);
                        let lanes = V::load_lanes(inlined!(|lane| {
                            (place.source::<RAGGED>(row(lane))).add(column * TRIPLES - early)
                        }));
                        lanes.shuffle_lanes(picks(adding))
                    }));
                    unrolled!(N, |x| {
                        let pixels = zipped[x].shuffle_lanes(dropping).without_fourth_words();
                        let at = part * V::LANES * TRIPLES;
                        if part == V::PER_LINE - 1 {
                            prepare_store(rows[x], 3 * LANE);
                            pixels.store_first(rows[x].add(at), V::LANES * TRIPLES);
                        } else {
                            pixels.store(rows[x].add(at));
                        }
                    });
                });
            });
        }
    }
}

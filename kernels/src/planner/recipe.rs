//! Every choice that is made for a piece, and nothing else.

use std::fmt;

/// How to write a piece. Its family gives the fields their meaning, and leaves out those that it
/// has no use for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub family: &'static str,
    /// The innermost code, and a number that sizes it or else 0.
    pub tile: (&'static str, usize),
    pub stores: Stores,
    pub block: Option<Blocking>,
    /// Of the tiles in a block.
    pub order: Option<Order>,
    pub prefetch: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stores {
    Cached,
    /// Whole lines bypass the caches.
    Streamed,
    /// Rows are gathered in a scratch block, and streamed from there.
    Staged,
}

/// Which side's rows are followed from one tile or block to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Source,
    Destination,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocking {
    /// The bytes of a block's source rows, of its destination rows, and of all of it: if a row is
    /// too short, the block grows in other directions.
    pub bytes: [usize; 3],
    pub order: Order,
}

impl Recipe {
    /// A recipe with no further choices.
    pub const fn new(family: &'static str, tile: (&'static str, usize), stores: Stores) -> Self {
        Self {
            family,
            tile,
            stores,
            block: None,
            order: None,
            prefetch: None,
        }
    }

    pub fn has_tile_of(&self, other: &Self) -> bool {
        (self.family, self.tile) == (other.family, other.tile)
    }

    /// The recipe that `text` prints, if it has this one's family and tile.
    pub fn with_text(&self, text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (family, tile, stores) = (words.next()?, words.next()?, words.next()?);
        let (tile, size) = tile.split_once(':').unwrap_or((tile, "0"));
        if (family, (tile, size.parse().ok()?)) != (self.family, self.tile) {
            return None;
        }
        let stores = Stores::ALL.into_iter().find(|each| each.name() == stores)?;
        let order = |name| {
            [Order::Source, Order::Destination]
                .into_iter()
                .find(|each| each.name() == name)
        };
        let mut recipe = Self::new(self.family, self.tile, stores);
        for word in words {
            match word.split_once('=')? {
                ("order", name) => recipe.order = Some(order(name)?),
                ("prefetch", flag) => recipe.prefetch = Some(flag.parse().ok()?),
                ("block", block) => {
                    let (sizes, name) = block.split_once(':')?;
                    let sizes = sizes
                        .split('x')
                        .map(|size| Some(size.parse::<u32>().ok()? as usize));
                    let bytes = sizes.collect::<Option<Vec<_>>>()?.try_into().ok()?;
                    recipe.block = Some(Blocking {
                        bytes,
                        order: order(name)?,
                    });
                }
                _ => return None,
            }
        }
        Some(recipe)
    }
}

impl Stores {
    pub const ALL: [Self; 3] = [Self::Cached, Self::Streamed, Self::Staged];

    pub fn streamed_if(stream: bool) -> Self {
        if stream { Self::Streamed } else { Self::Cached }
    }

    pub fn name(self) -> &'static str {
        ["cached", "streamed", "staged"][self as usize]
    }
}

impl Order {
    pub fn name(self) -> &'static str {
        ["source", "destination"][self as usize]
    }
}

/// Such as `transpose lines:16 streamed block=256x256x8192:source order=destination prefetch=true`.
impl fmt::Display for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tile {
            (tile, 0) => write!(f, "{} {tile} {}", self.family, self.stores.name())?,
            (tile, size) => write!(f, "{} {tile}:{size} {}", self.family, self.stores.name())?,
        }
        if let Some(Blocking { bytes, order }) = self.block {
            let [x, y, all] = bytes;
            write!(f, " block={x}x{y}x{all}:{}", order.name())?;
        }
        if let Some(order) = self.order {
            write!(f, " order={}", order.name())?;
        }
        (self.prefetch).map_or(Ok(()), |prefetch| write!(f, " prefetch={prefetch}"))
    }
}

//! What portable vectors can't express: the 8-bit dot product and the prefetch.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{i16x32, i32x16, u8x64, u16x32};

/// What every CPU of the architecture has.
#[cfg(target_arch = "x86_64")]
pub type Baseline = fearless_simd::Sse2;
#[cfg(not(target_arch = "x86_64"))]
pub type Baseline = fearless_simd::Fallback;

pub fn baseline() -> Option<Baseline> {
    #[cfg(target_arch = "x86_64")]
    return fearless_simd::Level::new().as_sse2();
    #[cfg(not(target_arch = "x86_64"))]
    Some(Baseline::new())
}

/// An instruction set, as the kernels see it.
pub trait Isa: Simd {
    /// Whether there are registers for a tile of 64 rows, rather than 16.
    const WIDE: bool = false;
    /// The largest query code that [`Isa::dot4`] multiplies without saturating.
    const QUERY_CODE_MAX: f32 = 127.0;
    /// [`Isa::dot4`] reads a row byte `b` as `b - 128 + ROW_BIAS`.
    const ROW_BIAS: i32 = 128;

    /// Adds to each lane the dot product of its four row bytes with four signed query bytes.
    fn dot4(self, sums: i32x16<Self>, rows: u8x64<Self>, query: u32) -> i32x16<Self>;
}

#[cfg(target_arch = "x86_64")]
impl Isa for fearless_simd::Avx512 {
    const WIDE: bool = true;

    #[inline(always)]
    fn dot4(self, sums: i32x16<Self>, rows: u8x64<Self>, query: u32) -> i32x16<Self> {
        // SAFETY: the token proves that the CPU has AVX-512 with VNNI.
        unsafe { _mm512_dpbusd_epi32(sums.into(), rows.into(), _mm512_set1_epi32(query as i32)) }
            .simd_into(self)
    }
}

#[cfg(target_arch = "x86_64")]
impl Isa for fearless_simd::Avx2 {
    // Two products are summed in 16 bits: 2 * 255 * 64 fits.
    const QUERY_CODE_MAX: f32 = 64.0;

    #[inline(always)]
    fn dot4(self, sums: i32x16<Self>, rows: u8x64<Self>, query: u32) -> i32x16<Self> {
        let (low, high) = rows.split();
        // SAFETY: the token proves that the CPU has AVX2.
        let [low, high]: [fearless_simd::i32x8<Self>; 2] = unsafe {
            let (query, ones) = (_mm256_set1_epi32(query as i32), _mm256_set1_epi16(1));
            [
                _mm256_madd_epi16(_mm256_maddubs_epi16(low.into(), query), ones).simd_into(self),
                _mm256_madd_epi16(_mm256_maddubs_epi16(high.into(), query), ones).simd_into(self),
            ]
        };
        sums + low.combine(high)
    }
}

#[cfg(target_arch = "aarch64")]
impl Isa for fearless_simd::Neon {
    // `sdot` takes signed bytes on both sides.
    const ROW_BIAS: i32 = 0;

    #[inline(always)]
    fn dot4(self, sums: i32x16<Self>, rows: u8x64<Self>, query: u32) -> i32x16<Self> {
        use std::arch::aarch64::{int32x4_t, int32x4x4_t, uint8x16_t, uint8x16x4_t, uint32x4_t};

        let query: uint32x4_t = fearless_simd::u32x4::splat(self, query).into();
        let sdot = |mut sum: int32x4_t, rows: uint8x16_t| {
            // SAFETY: `Level::Neon` exists only where the dot-product extension was detected,
            // and the instruction touches registers alone.
            unsafe {
                std::arch::asm!(
                    ".arch_extension dotprod",
                    "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                    inout(vreg) sum, in(vreg) rows, in(vreg) query,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        };
        let (s, r): (int32x4x4_t, uint8x16x4_t) = (sums.into(), (rows ^ 0x80).into());
        int32x4x4_t(sdot(s.0, r.0), sdot(s.1, r.1), sdot(s.2, r.2), sdot(s.3, r.3)).simd_into(self)
    }
}

impl Isa for Baseline {
    // Two products are summed in 16 bits: 2 * 255 * 64 fits.
    const QUERY_CODE_MAX: f32 = 64.0;

    #[inline(always)]
    fn dot4(self, sums: i32x16<Self>, rows: u8x64<Self>, query: u32) -> i32x16<Self> {
        let (rows, query): (u16x32<Self>, i16x32<Self>) =
            (rows.bitcast(), i32x16::splat(self, query as i32).bitcast());
        let pairs = (rows & 0xff).cast_signed() * (query << 8 >> 8)
            + (rows >> 8).cast_signed() * (query >> 8);
        let pairs: i32x16<Self> = pairs.bitcast();
        sums + (pairs << 16 >> 16) + (pairs >> 16)
    }
}

/// Asks for the first `lines` cache lines of `values`, which will be needed soon.
#[inline(always)]
pub fn prefetch<T>(values: &[T], lines: usize) {
    prefetch_at(values.as_ptr().cast(), size_of_val(values).min(lines * 64));
}

/// Asks for the cache lines under some bytes. Any address will do.
#[inline(always)]
pub fn prefetch_at(start: *const i8, bytes: usize) {
    let lead = if bytes == 0 { 0 } else { start.addr() % 64 };
    for line in 0..(lead + bytes).div_ceil(64) {
        let address = start.wrapping_add(64 * line).wrapping_sub(lead);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch has no effect that a program can see, and x86-64 always has it.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(address);
        }
        #[cfg(target_arch = "aarch64")]
        // SAFETY: a prefetch has no effect that a program can see, and aarch64 always has it.
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly));
        }
        let _ = address;
    }
}

//! The structures and constants of CUDA's headers, under CUDA's own names. A test compiles the offset and the size of
//! every field, and the value of every constant, against the real headers.
//!
//! Fields whose names start with `_` are padding, or are not used here. A structure may leave out its last fields. A
//! structure that differs between versions has the parameters `<V12, V13>`, of which the one for its version is 1 and the
//! other 0. They are the lengths of the arrays that stand for fields that only one version has.
#![allow(nonstandard_style)]

/// Declares all structures of a file. After a field come its paths in C, if they are not simply its name.
macro_rules! structures {
    ($($(#[$attribute:meta])* $name:ident $(<$($version:ident),*>)? {
        $($(#[$comment:meta])* $field:ident: $type:ty $(= $($path:literal)|+)?,)*
    })*) => {
        $(
            $(#[$attribute])*
            #[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
            #[repr(C)]
            pub(in crate::cpu::api) struct $name $(<$(const $version: usize),*>)? {
                $($(#[$comment])* pub(in crate::cpu::api) $field: $type,)*
            }
        )*

        #[cfg(test)]
        pub(super) fn structure_claims<const V12: usize, const V13: usize>() -> Vec<String> {
            let claims: Vec<Vec<String>> = vec![$(<$name $(<$($version),*>)?>::claims()),*];
            claims.concat()
        }

        $(
            #[cfg(test)]
            impl $(<$(const $version: usize),*>)? $name $(<$($version),*>)? {
                fn claims() -> Vec<String> {
                    let fields = [$(super::check::Field {
                        name: stringify!($field),
                        paths: &[$($($path),+)?],
                        offset: std::mem::offset_of!(Self, $field),
                        bytes: size_of::<$type>(),
                    }),*];
                    super::check::layout_claims(stringify!($name), size_of::<Self>(), &fields)
                }
            }
        )*
    };
}

/// Declares all constants of a file.
macro_rules! constants {
    ($($type:ty { $($name:ident = $value:literal,)* })*) => {
        $($(pub(in crate::cpu::api) const $name: $type = $value;)*)*

        #[cfg(test)]
        pub(super) fn constant_claims() -> Vec<String> {
            vec![$($(format!("(size_t){} == (size_t){}", stringify!($name), $name),)*)*]
        }
    };
}

#[cfg(test)]
pub(super) mod check;
pub(super) mod cublas;
pub(super) mod driver;
pub(super) mod graphs;
mod newer;
mod properties;
mod runtime;

pub(super) use newer::*;
pub(super) use properties::*;
pub(super) use runtime::*;

//! A macro for enums whose variants are also needed as a list.

/// Declares an enum with `ALL`, which has its variants in the order in which they are written.
#[macro_export]
macro_rules! enum_with_all {
    ($(#[$attribute:meta])* pub enum $name:ident { $($(#[$own:meta])* $variant:ident,)* }) => {
        $(#[$attribute])*
        pub enum $name { $($(#[$own])* $variant,)* }

        impl $name {
            pub const ALL: [Self; [$(stringify!($variant)),*].len()] = [$(Self::$variant),*];
        }
    };
}

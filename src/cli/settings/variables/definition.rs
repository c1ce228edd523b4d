//! The description of one variable, and the macro that declares a table of them.

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    /// A secret is never printed or passed to the runner, and may be given as `NAME_FILE`.
    pub secret: bool,
}

pub struct Section {
    pub title: &'static str,
    pub variables: &'static [&'static Variable],
}

/// Declares a constant for each variable, and a table of sections that lists them. An entry is `NAME = "default",
/// "meaning";`. After the name, `as "SPELLING"` gives a name that is no Rust identifier, and `("secret")` marks a
/// secret.
macro_rules! variables {
    ($table:ident: $($title:literal {
        $($name:ident $(as $spelling:literal)? $(($secret:literal))? = $default:literal, $meaning:literal;)*
    })*) => {
        $($(pub const $name: &Variable = &Variable {
            name: [$($spelling,)? stringify!($name)][0],
            default: $default,
            meaning: $meaning,
            secret: !concat!($($secret)?).is_empty(),
        };)*)*
        pub const $table: &[Section] = &[$(Section { title: $title, variables: &[$($name),*] }),*];
    };
}

pub(super) use variables;

//! The description of one variable, and the macro that declares a table of them.

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    /// Never shown, never passed to the runner, and may be given as `NAME_FILE`.
    pub secret: bool,
}

pub struct Section {
    pub title: &'static str,
    pub variables: &'static [&'static Variable],
}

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

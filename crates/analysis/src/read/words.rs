//! The words of a name or a description, so that `ServerHelperAmi` does not name RHEL.

/// What a name in one case may have glued to its end, as in `AMZNLINUXHVM`.
const ENDINGS: [&str; 6] = ["", "ami", "amiid", "hvm", "image", "server"];

/// CloudFormation allows no longer description.
const LONGEST: usize = 4000;

/// In lower case. A word ends at punctuation, between letters and digits, and where camel case starts another.
pub struct NameWords(Vec<String>);

impl NameWords {
    pub fn of(text: &str) -> Self {
        let letters: Vec<_> = text.chars().take(LONGEST).collect();
        let mut words = Vec::<String>::new();
        for (index, letter) in letters.iter().enumerate().filter(|(_, letter)| letter.is_ascii_alphanumeric()) {
            let continues = letters[..index].last().is_some_and(|before| {
                let is_before_lower = letters.get(index + 1).is_some_and(char::is_ascii_lowercase);
                before.is_ascii_alphanumeric()
                    && before.is_ascii_digit() == letter.is_ascii_digit()
                    && !(letter.is_ascii_uppercase() && (before.is_ascii_lowercase() || is_before_lower))
            });
            match words.last_mut().filter(|_| continues) {
                Some(word) => word.push(letter.to_ascii_lowercase()),
                None => words.push(letter.to_ascii_lowercase().to_string()),
            }
        }
        Self(words)
    }

    /// The words after each place where the name stands. It may span words, as `centos` does in `CentOS`.
    pub fn after<'w>(&'w self, name: &'w str) -> impl Iterator<Item = &'w [String]> {
        (0..self.0.len()).filter_map(move |start| {
            let mut rest = name;
            for (index, word) in self.0.iter().enumerate().skip(start) {
                if word.strip_prefix(rest).is_some_and(|ending| ENDINGS.contains(&ending)) {
                    return Some(&self.0[index + 1..]);
                }
                rest = rest.strip_prefix(word.as_str())?;
            }
            None
        })
    }

    /// Whether it has one of these names, which are separated by spaces.
    pub fn has(&self, names: &str) -> bool {
        names.split(' ').any(|name| self.after(name).next().is_some())
    }
}

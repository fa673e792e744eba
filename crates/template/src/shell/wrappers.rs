//! Programs that run another program, or a script that is given as text.

use super::invocation::{Argument, Invocation};

/// Each with its flags that take a value, and the number of operands before the program.
const WRAPPERS: [(&str, &[&str], usize); 9] = [
    ("sudo", &["-u", "--user", "-g", "-iu", "-Hu", "-Eu", "-p", "-C", "-D"], 0),
    ("env", &["-u", "-C"], 0),
    ("nohup", &[], 0),
    ("exec", &["-a"], 0),
    ("command", &[], 0),
    ("setsid", &[], 0),
    ("nice", &["-n"], 0),
    ("stdbuf", &["-i", "-o", "-e"], 0),
    ("timeout", &["-k", "-s", "--signal", "--kill-after"], 1),
];

/// Takes the wrappers off the front, as long as a program follows them.
pub fn unwrap(invocation: &mut Invocation) {
    const MOST: usize = 8;
    while let Some((name, with_value, operands)) = WRAPPERS.iter().find(|(name, ..)| *name == invocation.program())
        && invocation.wrappers.len() < MOST
    {
        let words = &invocation.words;
        let mut index = 1;
        while let Some(word) = words.get(index).filter(|word| word.text.starts_with('-') || word.text.contains('=')) {
            if *name == "command" && word.text != "-p" {
                return;
            } else if *name == "sudo" {
                if word.text.starts_with('-') && (word.text.ends_with('u') || word.text == "--user") {
                    invocation.user = words.get(index + 1).cloned();
                }
                invocation.is_background |= word.text == "-b";
            }
            index += 1 + usize::from(with_value.contains(&word.text.as_str()));
        }
        if index + operands >= words.len() {
            return;
        }
        invocation.words.drain(..index + operands);
        invocation.wrappers.push((*name).to_owned());
    }
}

/// The text of `sh -c TEXT`, `su USER -c TEXT` or `bash <<EOF`.
pub fn inline_script(invocation: &Invocation) -> Option<&Argument> {
    let takes_text = |flag: &str| flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c');
    let given = || invocation.words.windows(2).find(|pair| takes_text(&pair[0].text)).map(|pair| &pair[1]);
    match invocation.program() {
        "sh" | "bash" | "dash" => {
            given().or(invocation.input_text.as_ref().filter(|_| invocation.operands().next().is_none()))
        }
        "su" | "runuser" => given().or(invocation.input_text.as_ref()),
        _ => None,
    }
}

//! What becomes of the file or directory that a `files` entry replaces.

use crate::machine::{Machine, RUN};

const INIT: &str = "cfn-init -s web -r Server";

/// The name of a backup under the state directory.
fn stored(m: &Machine, name: &str) -> String {
    format!("state/backups{}/{name}", m.path("").canonicalize().unwrap().display())
}

#[test]
fn no_directory_is_deleted() {
    for (command, keeps) in [(RUN, true), (INIT, true), (RUN, false)] {
        let m = Machine::new();
        let link = |target| format!("files: {{'@/data': {{content: {target}, mode: '120755', backup: {keeps}}}}}");
        m.write("data/db", "first").config(&link("v1")).sh(command).exits(0).says("is kept as");
        m.config(&link("v2")).sh(command).exits(0);
        for content in ["second", "third"] {
            m.sh("rm data").exits(0);
            m.write("data/db", content).sh("cfn-boot plan init.yaml").says("since data.bak is a directory");
            m.sh(command).exits(0).says("state/backups/");
        }
        let kept = ["data.bak/db".to_owned(), stored(&m, "data.bak.1/db"), stored(&m, "data.bak.2/db")];
        assert_eq!(kept.map(|name| m.read(&name)), ["first", "second", "third"]);
    }
}

#[test]
fn a_users_own_bak_directory_is_left_alone() {
    let m = Machine::new();
    m.write("site", "old").write("site.bak/page", "by hand");
    m.config("files: {'@/site': {content: new, mode: '600'}}").boot("").exits(0);
    assert_eq!([m.read("site.bak/page"), m.read(&stored(&m, "site.bak"))], ["by hand", "old"]);
    assert_eq!(m.mode("site.bak"), m.mode("bin"));
}

#[test]
fn two_processes_may_replace_the_same_directories() {
    let m = Machine::new();
    let entries: String = (0..40).map(|number| format!("'@/d/{number}': {{content: new}}, ")).collect();
    m.config(&format!("files: {{{entries}}}"));
    for round in 1..=3 {
        m.sh("for n in $(seq 0 39); do rm -f d/$n; mkdir -p d/$n; echo orders >d/$n/db; done").exits(0);
        m.sh(&format!("{INIT} & {INIT} && wait $!")).exits(0);
        assert_eq!(m.sh("grep -rlx orders d state | wc -l").stdout, format!("{}\n", round * 40));
    }
}

#[test]
fn no_backup_stays_where_it_is_loaded_or_served() {
    for command in [RUN, INIT] {
        let m = Machine::new();
        m.write("site/index.html", "").sh("mkdir www real; ln -s www current; ln -s real sites-enabled").exits(0);
        let names = ["cron.d/job", "app/config.php", "current/a", "sites-enabled/a", "site/a"];
        for content in ["one", "two", "three"] {
            let entries = names.map(|name| format!("'@/{name}': {{content: {content}}}")).join(", ");
            m.config(&format!("files: {{{entries}}}"));
            let (plan, ran) = (m.sh("cfn-boot plan init.yaml"), m.sh(command).exits(0));
            if content != "one" {
                assert_eq!(plan.stdout.matches("could be loaded or served").count(), names.len());
                ran.says(&stored(&m, "cron.d/job.bak"));
            }
        }
        assert_eq!(m.sh("find . -name state -prune -o -name '*.bak*' -print").stdout, "");
        for name in ["cron.d/job", "app/config.php", "www/a", "real/a", "site/a"] {
            let backup = stored(&m, &format!("{name}.bak"));
            assert_eq!((m.read(&backup), m.mode(&backup)), ("two".to_owned(), 0o600));
        }
        assert_eq!(m.mode("state/backups"), 0o700);
        m.config("files: {'@/cron.d/job': {content: four, backup: false}}").sh(command).exits(0);
        assert!(!m.has(&stored(&m, "cron.d/job.bak")));
    }
}

#[test]
fn an_earlier_backup_in_such_a_place_is_moved() {
    for content in ["same", "other"] {
        let m = Machine::new();
        m.write("cron.d/job", "same").write("cron.d/job.bak", "stale");
        m.config(&format!("files: {{'@/cron.d/job': {{content: {content}}}}}"));
        m.sh("cfn-boot plan init.yaml --json").says("the existing job.bak is moved");
        m.boot("").exits(0).says("job.bak.1");
        assert_eq!([m.sh("ls -A cron.d").stdout, m.read(&stored(&m, "cron.d/job.bak.1"))], ["job\n", "stale"]);
    }
}

#[test]
fn a_template_may_use_the_bak_name_itself() {
    let m = Machine::new();
    m.write("cron.d/a", "old").write("cron.d/b", "old").config(
        "files: {'@/cron.d/a': &new {content: new}, '@/cron.d/b': *new, '@/cron.d/c': *new, '@/cron.d/c.bak': *new}
commands: {a: {command: 'cat cron.d/a.bak >seen'}, b: {command: 'rm @/cron.d/b.bak'}}",
    );
    m.sh(INIT).exits(0);
    assert_eq!([m.read("seen"), m.sh("ls -A cron.d | xargs").stdout], ["old", "a b c c.bak\n"]);
    m.sh(INIT).never_says("moved");
    m.write("www/app/page", "old").config("files: {'@/www/app': {content: app.bak, mode: '120755'}}").sh(INIT).exits(0);
    assert_eq!(m.read("www/app/page"), "old");
}

#[test]
fn a_backup_is_never_more_open_than_its_file() {
    let m = Machine::new();
    m.sh("for n in plain shared setuid mode mode.bak right right.bak linked key key.bak; do printf old >$n; done
        ln shared twin; chmod 4755 setuid; chmod 600 right; mkdir directory")
        .exits(0);
    m.config(
        "files:
  '@/plain': &private {content: new, mode: '600'}
  '@/shared': *private
  '@/directory': *private
  '@/setuid': {content: new, mode: '4755'}
  '@/mode': &same {content: old, mode: '600'}
  '@/right': *same
  '@/linked': {content: key, mode: '120600'}",
    );
    m.sh("cfn-boot plan init.yaml").says("the existing mode.bak is restricted to the permissions");
    m.boot("").exits(0);
    for name in ["plain.bak", "shared.bak", "mode.bak", "right.bak", "linked.bak", "key.bak"] {
        assert_eq!((m.read(name), m.mode(name)), ("old".to_owned(), 0o600), "{name}");
    }
    assert_eq!(["twin", "setuid.bak", "directory.bak"].map(|name| m.mode(name)), [0o644, 0o755, 0o700]);
}

#[test]
fn a_command_finds_a_backup_however_it_spells_the_name() {
    for command in ["rm www/*.php.bak", "rm @/w*/a.php.bak", "rm www/*bak", "f=www/a.php; cp $f.bak orig", "sh clean"] {
        let m = Machine::new();
        let script = if command == "sh clean" { "rm www/a.php.bak" } else { "true" };
        m.write("www/a.php", "old").config(&format!(
            "files: {{'@/www/a.php': {{content: new}}, '@/clean': {{content: '{script}'}}}}
commands: {{a: {{command: '{command}'}}, b: {{command: 'ls -A www >after'}}}}"
        ));
        m.sh(INIT).exits(0);
        assert_eq!(m.sh("ls -A www").stdout, "a.php\n", "{command}");
        assert!(command == "sh clean" || m.read("after") == "a.php\n", "{command}");
    }
}

#[test]
fn a_backup_that_waits_is_private_and_is_moved_after_a_failure() {
    for command in [RUN, INIT] {
        let m = Machine::new();
        m.write("www/a.php", "old").write("www/tree/page", "old").config(
            "files: {'@/www/a.php': {content: new}, '@/www/tree': {content: new}}
commands: {a: {command: 'stat -c %a www/a.php.* >during; false'}, b: {command: 'rm -rf www/*.bak'}}",
        );
        m.sh(command).exits(1);
        assert_eq!([m.read("during"), m.sh("ls -A www").stdout], ["600\n", "a.php\ntree\n"]);
        assert_eq!(["www/a.php.bak", "www/tree.bak.1/page"].map(|name| m.read(&stored(&m, name))), ["old", "old"]);
    }
}

#[test]
fn a_restored_backup_has_its_old_mode() {
    let m = Machine::new();
    m.write("www/a", "old").sh("chmod 644 www/a").exits(0);
    m.config("files: {'@/www/a': {content: new}}\ncommands: {a: {command: 'mv www/a.bak www/a'}}").sh(INIT).exits(0);
    assert_eq!((m.read("www/a"), m.mode("www/a")), ("old".to_owned(), 0o644));
}

#[test]
fn a_backup_follows_a_command_that_makes_its_file_private() {
    for (end, code) in [("true", 0), ("false", 1)] {
        let m = Machine::new();
        m.write("conf", "old");
        m.config(&format!(
            "files: {{'@/conf': {{content: new}}}}\ncommands: {{a: {{command: 'chmod 600 conf; {end}'}}}}"
        ));
        m.sh(INIT).exits(code);
        assert_eq!(m.mode("conf.bak"), 0o600);
    }
}

#[test]
fn a_directory_below_an_index_page_is_served() {
    let m = Machine::new();
    m.write("site/index.html", "").write("site/js/lib/a", "old");
    m.config("files: {'@/site/js/lib/a': {content: new}}").sh(INIT).exits(0);
    assert_eq!([m.sh("ls -A site/js/lib").stdout, m.read(&stored(&m, "site/js/lib/a.bak"))], ["a\n", "old"]);
}

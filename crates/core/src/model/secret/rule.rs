//! The one rule for what is secret. A value is secret because of its name, such as `HF_TOKEN`, or
//! because of what it holds, such as a URL with a password.

use super::Secret;
use super::in_text::{find_secrets, hide_passwords};
use std::sync::LazyLock;

/// A name has a part of this list in it if `names_a_secret` can accept it.
pub(super) const NAME_HINTS: [&str; 15] = [
    "token", "secret", "pass", "cred", "key", "pwd", "auth", "pat", "dsn", "webhook", "cookie",
    "jwt", "psw", "sig", "mnemonic",
];
/// A word with one of these endings marks a secret wherever it stands in a name.
const SURE_ENDINGS: &str =
    "secret secrets password passwd passphrase credential credentials authorization mnemonic";
/// A name that ends in one of these words marks a secret.
const SURE_LAST_WORDS: &str = "creds psw pwd";
/// A name that ends in one of these words is a setting for secrets, and holds none.
const SETTING_WORDS: &str = "provider providers helper store backend type method";
/// The words before `key` or `pass`, or joined to them, that mark a secret.
const SURE_QUALIFIERS: &str = "api access private signing ssh deploy license encryption master db \
    mysql redis smtp ftp proxy admin registry docker account";
/// The words before `key` or `token` that mark something else, such as a model's special token.
const HARMLESS_QUALIFIERS: &str = "public pub cache sort hash aes gpg partition primary routing \
    search start stop end min max first last next eos bos pad unk sep cls mask";
/// Words that mark a secret only if the value looks random.
const WEAK_WORDS: &str = "pass auth pat dsn webhook cookie jwt sig";
/// Words at the end of a name that only say in which form the value comes.
const FORM_WORDS: &str = "file path id b64 base64 json value";
/// A shorter value, such as `none`, is no real key, and would match parts of ordinary words.
const MIN_LENGTH_TO_HIDE: usize = 6;

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

pub(super) fn has_a_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn looks_random(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    !value.starts_with('/') && runs.any(|run| run.len() >= 12 && has_a_digit(run))
}

/// Whether `name` marks its `value` as a secret. A switch or a small number is a setting, so
/// `token_count=16` and `HF_HUB_DISABLE_IMPLICIT_TOKEN=1` are none.
pub fn names_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let words = Vec::from_iter(name.split(|c: char| !c.is_ascii_alphabetic() && !"46".contains(c)));
    let is_a_form =
        |word: &&str| is_among(word, FORM_WORDS) || word.chars().all(|c| c.is_ascii_digit());
    let last = words.iter().rposition(|word| !is_a_form(word));
    let is_a_switch = is_among(&value.to_ascii_lowercase(), "true false yes no on off");
    let is_a_small_number = value.len() < 9 && value.parse::<f64>().is_ok();
    let is_a_special_token = crate::regex!(r"^(?:<[!-~]*>|\[[A-Z]+\])$").is_match(value);
    let is_a_data_file = words.ends_with(&["file"])
        && crate::regex!(r"^[[:word:]][[:word:]/-]*\.[a-z]+$").is_match(value);
    let is_a_setting = last.is_some_and(|it| is_among(words[it], SETTING_WORDS));
    if value.is_empty()
        || is_a_switch
        || is_a_special_token
        || is_a_data_file
        || is_a_setting
        || (is_a_small_number && !name.ends_with("password"))
    {
        return false;
    }
    // A word such as `basic` only names a way to log in.
    let is_a_word = value.len() < 12 && value.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    words.iter().enumerate().any(|(index, word)| {
        let before = index.checked_sub(1).map_or("", |it| words[it]);
        let is_last = Some(index) == last;
        let joined_qualifier = word.strip_suffix("key").or(word.strip_suffix("pass"));
        match *word {
            _ if joined_qualifier.is_some_and(|it| is_among(it, SURE_QUALIFIERS)) => true,
            _ if SURE_ENDINGS.split(' ').any(|it| word.ends_with(it)) => true,
            _ if is_among(before, HARMLESS_QUALIFIERS) => false,
            "key" | "pass" if is_among(before, SURE_QUALIFIERS) => true,
            _ if is_among(word, SURE_LAST_WORDS) => is_last && !before.is_empty(),
            "auth" if is_last => !is_a_word && !value.starts_with('/'),
            "webhook" if value.starts_with("https://") => true,
            "key" => !before.is_empty() && looks_random(value),
            _ if word.ends_with("token") => is_last || looks_random(value),
            _ => is_among(word, WEAK_WORDS) && looks_random(value),
        }
    })
}

/// Whether a variable is secret, by its name or by its value. Randomness alone is no sign, since
/// commit ids and GPUs' ids are random too.
pub fn is_secret(name: &str, value: &str) -> bool {
    // In `--token eos`, the value is only a word.
    let is_no_word = |it: &Secret| has_a_digit(it.expose()) || it.expose().len() >= 12;
    names_a_secret(name, value)
        || hide_passwords(value) != value
        || find_secrets(value).iter().any(is_no_word)
}

/// Returns the secrets in bench's own environment, which a command or a program may repeat.
pub fn in_environment() -> &'static [Secret] {
    static SECRETS: LazyLock<Vec<Secret>> = LazyLock::new(|| {
        let mut secrets = Vec::new();
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if names_a_secret(&name, &value) && !value.starts_with('/') {
                secrets.push(Secret::new(&*value));
            }
            secrets.extend(find_secrets(&value));
        }
        secrets.retain(|it| it.expose().len() >= MIN_LENGTH_TO_HIDE);
        secrets
    });
    &SECRETS
}

#[cfg(test)]
mod tests {
    use super::is_secret;

    fn is_one(assignment: &&str) -> bool {
        let (name, value) = assignment.split_once('=').unwrap();
        is_secret(name, value)
    }

    #[test]
    fn secrets_are_known_by_their_names_or_their_values() {
        let shaped = format!("DATA=ghp_{}", "a1".repeat(18));
        let secrets = [
            "CI_JOB_TOKEN=abc",
            "hfToken=abc",
            "AWS_SECRET_ACCESS_KEY=abc",
            "AWS_ACCESS_KEY_ID=abc",
            "AWS_WEB_IDENTITY_TOKEN_FILE=/run/token",
            "GOOGLE_APPLICATION_CREDENTIALS=/key.json",
            "SECRET_KEY_BASE=abc",
            "PGPASSWORD=1234",
            "DB_PASS=abc",
            "MYSQL_PWD=abc",
            "api-key-2=abc",
            "STRIPE_KEY=4eC39HqLyjWDarjtT1",
            "TOKEN_FOR_CI=4eC39HqLyjWDarjtT1",
            "SSHPASS=abc",
            "REDISCLI_AUTH=hunter2",
            "NPM_CONFIG__AUTH=bWU6cHc=",
            "ARTIFACTORY_CREDS=me:pw",
            "ARTIFACTORY_CREDS_PSW=abc",
            "MNEMONIC=one two three",
            "ALERT_WEBHOOK_URL=https://chat/hook/abc",
            r#"DOCKER_AUTH_CONFIG={"auths":{"r":{"auth":"RkFLRTpGQUtF"}}}"#,
            "STORAGE=Protocol=https;AccountKey=abcdefghijkl==",
            "HEADERS=Authorization=Bearer%20abc",
            "DATABASE_URL=postgres://me:pw@db/x",
            "MIRROR=https://0a1b2c3d@host/r.git",
            "EXTRA=--fast --token hf_a1",
            "PEM=-----BEGIN OPENSSH PRIVATE KEY-----\nabc",
            &shaped,
        ];
        assert_eq!(secrets.iter().find(|it| !is_one(it)), None);
    }

    #[test]
    fn settings_and_ids_are_none() {
        let key = format!("PUBLIC_KEY={}", "7a".repeat(64));
        let settings = [
            &key,
            "public-key=79be667ef9dcbbac55a0",
            "key=79be667ef9dcbbac55a0",
            "TOKENIZERS_PARALLELISM=false",
            "MAX_TOKENS=many",
            "EOS_TOKEN=</s>",
            "PAD_TOKEN_ID=0",
            "IMAGE_TOKEN=<image>",
            "TOKEN_FILE=data/tokens.bin",
            "CARGO_REGISTRY_CREDENTIAL_PROVIDER=cargo:token",
            "PROXY_AUTH=basic",
            "XAUTHORITY=/run/user/1000/xauth_1",
            "TOKEN_DTYPE=bfloat16",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN=1",
            "PASSWORD_LENGTH=12",
            "OPT_PASS=dce",
            "HF_TOKEN=",
            "GITHUB_SHA=9011bcd4e5f60718293a4b5c6d7e8f9011bcd4e5",
            "CUDA_VISIBLE_DEVICES=GPU-43cdc597-71ec-0b47-f99c-c9b5786f4df8",
            "SSH_AUTH_SOCK=/tmp/ssh-4eC39HqLyjWD/agent.1",
            "PWD=/home/me",
            "REMOTE=ssh://git@host/r.git",
            "EXTRA=--token eos --max-token 16",
        ];
        assert_eq!(settings.iter().copied().find(is_one), None);
    }
}

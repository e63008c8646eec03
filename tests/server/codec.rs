//! Seeded properties of the listener's formats.

use fastrand::Rng;
use tinacos::protocol::Params;
use tinacos::protocol::listen::{decode_changed, decode_poll, encode_changed, encode_poll};
use tinacos::{Key, Md5};

fn text(rng: &mut Rng, alphabet: &str, longest: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..rng.usize(1..=longest)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

fn watches(rng: &mut Rng) -> Vec<(Key, Option<Md5>)> {
    let watch = |rng: &mut Rng| {
        let [namespace, group, data_id] = [(); 3].map(|()| text(rng, "aZ09_-.:é配𐐀", 12));
        let key = Key::new(if rng.bool() { "" } else { &namespace }, &group, &data_id).unwrap();
        (key, rng.bool().then(|| Md5::of(&data_id)))
    };
    (0..rng.usize(1..20)).map(|_| watch(rng)).collect()
}

#[test]
fn polls_and_their_answers_come_back_as_they_were_sent() {
    for seed in 0..500 {
        let sent = watches(&mut Rng::with_seed(seed));
        let poll = encode_poll(sent.iter().map(|(key, md5)| (key, *md5)));
        let read = decode_poll(&poll).unwrap();
        let pairs: Vec<_> = read.iter().map(|watch| (watch.key(), watch.md5)).collect();
        assert_eq!(pairs, sent, "seed {seed}");
        assert!(
            decode_poll(&urlencoding::encode(&poll)).unwrap().iter().eq(read.iter()),
            "seed {seed}"
        );

        let keys: Vec<_> = sent.into_iter().map(|(key, _)| key).collect();
        let answer = encode_changed(read.iter()) + "\n";
        assert_eq!(decode_changed(answer.as_bytes()).unwrap(), keys, "seed {seed}");
    }
}

#[test]
fn a_poll_that_is_cut_short_keeps_its_whole_records() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let poll = encode_poll(watches(&mut rng).iter().map(|(key, md5)| (key, *md5)));
        let cut: String = poll.chars().take(rng.usize(1..poll.chars().count())).collect();
        let whole = cut.matches('\x01').count();
        let [cut, all] = [cut, poll].map(|poll| decode_poll(&poll).unwrap());
        assert!(cut.iter().eq(all.iter().take(whole)), "seed {seed}");
    }
}

#[test]
fn noise_is_refused_or_gives_an_answer_that_is_safe_in_a_header() {
    let mut accepted = 0;
    for seed in 0..20_000 {
        let noise = text(&mut Rng::with_seed(seed), "\x01\x02\x02\x02a0%+ \r\n配", 10);
        let _ = decode_changed(noise.as_bytes());
        let Ok(read) = decode_poll(&noise) else { continue };
        accepted += read.len();
        assert!(
            encode_changed(read.iter()).bytes().all(|byte| byte.is_ascii_graphic()),
            "seed {seed}"
        );
    }
    assert!(accepted > 100);
}

#[test]
fn an_md5_is_read_only_if_each_of_its_characters_is_a_hex_digit() {
    let good = Md5::of("a").to_string();
    for (place, character) in (0..32).flat_map(|place| ('\0'..'\u{800}').map(move |c| (place, c))) {
        let rest = good.get(place + character.len_utf8()..).unwrap_or_default();
        let hex = format!("{}{character}{rest}", &good[..place]);
        let read = hex.parse::<Md5>().ok().map(|md5| md5.to_string());
        assert_eq!(read, character.is_ascii_hexdigit().then(|| hex.to_lowercase()), "{hex:?}");
    }
}

#[test]
fn a_form_is_refused_exactly_if_a_percent_sign_lacks_its_two_digits() {
    for seed in 0..20_000 {
        let value = text(&mut Rng::with_seed(seed), "%%412g+", 8);
        let has_digits = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
        let read = Params::default().extend_from_form(format!("a={value}").as_bytes());
        assert_eq!(read.is_ok(), value.split('%').skip(1).all(has_digits), "{value}");
    }
}

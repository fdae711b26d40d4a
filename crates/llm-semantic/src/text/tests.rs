use super::{Language, Question, Wording, veto::Veto};

fn wording(text: &str) -> Wording {
    Question::new(text).wording()
}

#[track_caller]
fn assert_veto(expected: Option<Veto>, pairs: &[(&str, &str)]) {
    for (a, b) in pairs {
        assert_eq!(wording(a).veto(&wording(b)), expected, "{a} | {b}");
        assert_eq!(wording(b).veto(&wording(a)), expected, "{b} | {a}");
    }
}

#[test]
fn literals_must_be_equal_and_in_the_same_order() {
    let pairs = [
        ("Is 1.5 enough?", "Is 15 enough?"),
        ("Is 1,5 enough?", "Is 15 enough?"),
        ("Is .5 enough?", "Is 5 enough?"),
        ("Is -3 cold?", "Is 3 cold?"),
        ("What is 7 - 2?", "What is 2 - 7?"),
        ("What is 7 + 2?", "What is 7 * 2?"),
        ("Is it $20?", "Is it €20?"),
        ("Is the code aB3 valid?", "Is the code Ab3 valid?"),
        ("Is C# supported?", "Is C supported?"),
        ("Write to ann@example.com", "Write to ann@example.org"),
        (
            "Count the letters in \"log in\"",
            "Count the letters in \"login\"",
        ),
        ("What does 👍 mean?", "What does 👎 mean?"),
        ("2월 7일에 열어요?", "7월 2일에 열어요?"),
    ];
    assert_veto(Some(Veto::Literal), &pairs);
}

#[test]
fn grammar_must_agree() {
    let pairs = [
        ("Why does it print?", "Why doesn’t it print?"),
        ("why does it print", "why doesnt it print"),
        ("Who is the owner?", "Who was the owner?"),
        ("Should I sign it?", "Can I sign it?"),
        ("인쇄가 돼요", "인쇄가 안돼요"),
        ("접수했나요?", "접수하나요?"),
        ("접수된 건가요?", "접수되나요?"),
        ("음료 되나요?", "음료만 되나요?"),
        ("서명해야 되나요?", "서명해도 되나요?"),
    ];
    assert_veto(Some(Veto::Grammar), &pairs);
}

#[test]
fn words_must_keep_their_roles() {
    let pairs = [
        ("Cut the budget by half", "Cut the budget to half"),
        (
            "How do I get from my office to the port?",
            "How do I get to my office from the port?",
        ),
        (
            "How do I translate French to Dutch?",
            "How do I translate Dutch to French?",
        ),
        ("학교에서 가는 길", "학교로 가는 길"),
    ];
    assert_veto(Some(Veto::Role), &pairs);
}

#[test]
fn words_must_not_change_places() {
    let pairs = [
        (
            "Can a tenant sue a landlord?",
            "Can a landlord sue a tenant?",
        ),
        (
            "Where can I buy a house boat?",
            "Where can I buy a boat house?",
        ),
        ("Sieht Anna heute Paul?", "Sieht Paul heute Anna?"),
    ];
    assert_veto(Some(Veto::Order), &pairs);
}

#[test]
fn one_word_for_another_is_taken_for_a_contrast() {
    let pairs = [
        ("How do I freeze my card?", "How can I block my card?"),
        ("Print the page", "Print the pages"),
        ("짐을 내리나요?", "짐을 내려받나요?"),
        ("실내 수영장 있나요?", "야외 수영장 있어요?"),
    ];
    assert_veto(Some(Veto::Substitution), &pairs);
}

#[test]
fn added_words_are_taken_to_narrow_the_question() {
    let pairs = [
        ("How do I print the map?", "How do I print half of the map?"),
        ("잠금 방법", "잠금 풀기 방법"),
    ];
    assert_veto(Some(Veto::Addition), &pairs);
}

#[test]
fn rewordings_are_left_to_the_verifier() {
    let pairs = [
        ("What is the parking fee?", "What is the fee for parking?"),
        ("WHERE IS THE EXIT", "where's the exit??"),
        ("Is the fee $12,000.50?", "Is the fee $12000.50?"),
        ("Is order #17 due on the 3rd?", "Is order 17 due on the 3?"),
        (
            "How do I get from the port to the office?",
            "How can I get to the office from the port?",
        ),
        (
            "If it rains, is the tour off?",
            "Is the tour off if it rains?",
        ),
        (
            "How do I set up the check list?",
            "How can I setup the checklist?",
        ),
        ("회의실예약방법", "회의실 예약 방법"),
        ("회의실은 어떻게 예약하나요?", "회의실 예약 방법 알려주세요"),
    ];
    assert_veto(None, &pairs);
}

#[test]
fn endings_auxiliaries_and_spelling_leave_the_words_the_same() {
    for (a, b, expected) in [
        ("How do I print it?", "Hi, how to print it", true),
        ("What is the Wi-Fi name", "what is the wifi name?", true),
        ("Do you have it?", "Do I have it?", false),
        ("기록 어떻게 지워요?", "기록을 지우는 방법", true),
        ("왜 접수가 거부됐나요?", "접수가 왜 거부된 거죠?", true),
        ("고양이 되나요?", "고양이도 가능해요?", true),
        ("목록 보여줘", "목록 보여주세요", true),
        ("수선 되나요?", "수선 얼마예요?", false),
    ] {
        assert_eq!(wording(a).has_same_words(&wording(b)), expected, "{a}");
    }
}

#[test]
fn a_second_question_can_show_that_a_word_does_not_matter() {
    let fits =
        |asked, candidate, nearest| wording(asked).fits(&wording(candidate), &wording(nearest));
    let nearest = "Where is my parcel?";
    let asked = "Where is my new parcel?";
    assert!(!fits(asked, nearest, nearest));
    assert!(!fits(asked, "Can you track the parcel for me?", nearest));
    assert!(fits(asked, "Can you track the new box for me?", nearest));

    // Nothing excuses a negation, a preposition or a change of places.
    let loose = "What is the way to set up these things?";
    assert!(!fits("Why is it not on?", loose, loose));
    assert!(!fits("Turn the lamp on", loose, "Turn the lamp off"));
    assert!(!fits("Can a cat see a dog?", loose, "Can a dog see a cat?"));
}

#[test]
fn tells_english_and_korean_from_the_rest() {
    for (text, language) in [
        ("How do I change the filter?", Language::English),
        ("Can I get a Visa?", Language::English),
        ("Was will er in Berlin?", Language::Other),
        ("WHERE IS THE CAFÉ", Language::English),
        ("PDF를 USB에 저장하는 법", Language::Korean),
        (
            "\u{1112}\u{1161}\u{11AB}\u{1100}\u{1173}\u{11AF}",
            Language::Korean,
        ),
        ("Wie kann ich mein Passwort ändern?", Language::Other),
        ("Wat is de prijs?", Language::Other),
        ("¿Cómo cancelo mi pedido?", Language::Other),
        ("Comment annuler ma commande ?", Language::Other),
        ("Jak zmienic haslo?", Language::Other),
        ("Bagaimana cara membatalkan pesanan?", Language::Other),
        ("注文をキャンセルできますか", Language::Other),
        ("What does the word 사랑 mean?", Language::Other),
        ("12 + 5", Language::Other),
        ("", Language::Other),
    ] {
        assert_eq!(Question::new(text).language(), language, "{text}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_text_agrees_with_itself_and_conflict_is_mutual(
        a in "([a-e가-간을를요하 ,.'\"0-9-]|\\PC){0,30}",
        b in "[a-e가-간을를요하 ]{0,30}",
    ) {
        let (a, b) = (wording(&a), wording(&b));
        assert!(a.has_same_words(&a) && a.fits(&a, &a));
        assert_eq!(a.veto(&b), b.veto(&a));
    }
}

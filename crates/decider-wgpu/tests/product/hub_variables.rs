//! Variables mean what they mean to huggingface_hub, and those of proxies what they mean to curl.

use std::fs;

use crate::hub::assert_answers;
use crate::hub_imitation::*;
use crate::proxy_imitation::Proxy;
use crate::sandbox::Sandbox;

type Variables = &'static [(&'static str, &'static str)];

/// Sets `variables`, with `HOME` and `STORE` in the sandbox's folders `home` and `store`.
fn set_with_folders(sandbox: &mut Sandbox, variables: Variables) {
    for (name, folder) in [("HOME", "home"), ("STORE", "store")] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        sandbox.variables.push((name, sandbox.path(folder).display().to_string()));
    }
    sandbox.variables.extend(variables.iter().map(|&(name, value)| (name, value.to_owned())));
}

#[cfg(unix)]
#[test]
fn the_hub_cache_is_where_huggingface_hub_puts_it() {
    let cases: [(Variables, &str); 8] = [
        (&[("HF_HOME", "~/hf")], "home/hf/hub"),
        (&[("HF_HOME", "$STORE/hf")], "store/hf/hub"),
        // Python leaves a variable that is not set as it is written.
        (&[("HF_HOME", "$NOT_SET_ANYWHERE/hf")], "$NOT_SET_ANYWHERE/hf/hub"),
        (&[("HF_HUB_CACHE", "~/models")], "home/models"),
        (&[("HF_HUB_CACHE", "${STORE}/models")], "store/models"),
        (&[("HUGGINGFACE_HUB_CACHE", "older")], "older"),
        (&[("HUGGINGFACE_HUB_CACHE", "~/older")], "home/older"),
        (&[("HUGGINGFACE_HUB_CACHE", "older"), ("HF_HUB_CACHE", "newer")], "newer"),
    ];
    for (variables, expected) in cases {
        let (mut sandbox, _) = sandbox_with_hub(Mode::Sound);
        set_with_folders(&mut sandbox, variables);
        assert_answers(&sandbox, RELEASE);
        let repository = format!("{expected}/models--{}", BASE.replace('/', "--"));
        assert!(sandbox.path(&repository).is_dir(), "{variables:?} did not make {repository}");
        assert!(!sandbox.path("~").exists() && !sandbox.path("hf").exists(), "{variables:?}");
    }
}

#[cfg(unix)]
#[test]
fn the_token_is_where_huggingface_hub_looks_for_it() {
    let cases: [(Variables, &str); 3] = [
        (&[("HF_TOKEN_PATH", "~/key")], "home/key"),
        (&[("HF_TOKEN_PATH", "$STORE/key")], "store/key"),
        (&[("HF_HOME", "~")], "home/token"),
    ];
    for (variables, file) in cases {
        let (mut sandbox, _) = sandbox_with_hub(Mode::Closed(401));
        set_with_folders(&mut sandbox, variables);
        sandbox.write(file, "secret\n");
        assert_answers(&sandbox, RELEASE);
    }
}

/// Starts two proxies, and sets `variables` with their addresses in place of `FIRST` and `SECOND`.
fn set_with_proxies(sandbox: &mut Sandbox, variables: Variables) -> [Proxy; 2] {
    let [first, second] = [Proxy::start(), Proxy::start()];
    sandbox.variables.extend(variables.iter().map(|&(name, value)| {
        (name, value.replace("FIRST", &first.address).replace("SECOND", &second.address))
    }));
    [first, second]
}

/// With each of `cases`, every request goes through the first proxy, or else none through any.
fn assert_routes(cases: &[Variables], is_proxied: bool) {
    for variables in cases {
        let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
        let proxies = set_with_proxies(&mut sandbox, variables);
        assert_answers(&sandbox, RELEASE);
        // The Hub closes each connection after one request.
        let expected = if is_proxied { hub.lock().unwrap().requests.len() } else { 0 };
        assert_eq!(proxies.map(|proxy| proxy.hosts().len()), [expected, 0], "{variables:?}");
    }
}

#[cfg(unix)]
#[test]
fn the_schemes_own_proxy_comes_before_all_proxy_and_lower_case_before_upper() {
    let cases: [Variables; 7] = [
        &[("http_proxy", "FIRST")],
        &[("ALL_PROXY", "http://FIRST")],
        &[("http_proxy", "http://FIRST"), ("all_proxy", "socks5://SECOND")],
        &[("http_proxy", "http://FIRST"), ("ALL_PROXY", "http://SECOND")],
        &[("http_proxy", "http://FIRST"), ("https_proxy", "http://SECOND")],
        &[("http_proxy", "http://FIRST"), ("HTTP_PROXY", "http://SECOND")],
        &[("all_proxy", "http://FIRST"), ("ALL_PROXY", "http://SECOND")],
    ];
    assert_routes(&cases, true);
}

/// The imitation has no TLS, so the load fails, but only after it has chosen its proxy.
#[cfg(unix)]
#[test]
fn an_encrypted_hub_is_reached_through_https_proxy() {
    let cases: [Variables; 3] = [
        &[("https_proxy", "http://FIRST"), ("all_proxy", "socks5://SECOND")],
        &[("https_proxy", "http://FIRST"), ("HTTPS_PROXY", "http://SECOND")],
        &[("HTTPS_PROXY", "http://FIRST"), ("http_proxy", "http://SECOND")],
    ];
    for variables in cases {
        let mut sandbox = Sandbox::new();
        let dead = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("https://{}", dead.local_addr().unwrap());
        std::thread::spawn(move || dead.incoming().for_each(drop));
        sandbox.variables =
            vec![("HF_ENDPOINT", endpoint.clone()), ("DECIDER_WGPU_PATIENCE", "1".to_owned())];
        let proxies = set_with_proxies(&mut sandbox, variables);
        sandbox.ask(RELEASE).failed(1, &[&endpoint]);
        assert_eq!(proxies.map(|proxy| proxy.hosts().is_empty()), [false, true], "{variables:?}");
    }
}

#[cfg(unix)]
#[test]
fn no_proxy_exempts_the_hosts_that_it_lists() {
    const PROXY: (&str, &str) = ("http_proxy", "http://FIRST");
    let exempt: [Variables; 4] = [
        &[PROXY, ("no_proxy", "other.test, 127.0.0.1")],
        &[PROXY, ("NO_PROXY", "*")],
        &[PROXY, ("no_proxy", "127.0.0.1"), ("NO_PROXY", "other.test")],
        &[("all_proxy", "socks5://FIRST"), ("no_proxy", "127.0.0.1")],
    ];
    assert_routes(&exempt, false);
    let proxied: [Variables; 2] = [
        &[PROXY, ("no_proxy", "other.test,27.0.0.1")],
        &[PROXY, ("no_proxy", "other.test"), ("NO_PROXY", "127.0.0.1")],
    ];
    assert_routes(&proxied, true);
}

#[test]
fn socks5_is_sent_an_address_and_socks5h_a_name() {
    let cases: [(Variables, bool); 2] =
        [(&[("all_proxy", "socks5://FIRST")], false), (&[("all_proxy", "socks5h://FIRST")], true)];
    for (variables, is_named) in cases {
        let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
        sandbox.variables[0].1 = sandbox.variables[0].1.replace("127.0.0.1", "localhost");
        let [proxy, _] = set_with_proxies(&mut sandbox, variables);
        assert_answers(&sandbox, RELEASE);
        let hosts = proxy.hosts();
        assert_eq!(hosts.len(), hub.lock().unwrap().requests.len(), "{variables:?}");
        assert_eq!(hosts[0] == "localhost", is_named, "{variables:?} sent {hosts:?}");
    }
}

//! Numbers as C++ streams print them.

/// To six figures, with no trailing zeros, and with an exponent only if it is very large or small: `%g`.
pub fn general(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let Some((digits, Ok(power))) = scientific.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>()))
    else {
        return scientific.to_lowercase();
    };
    let trimmed = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match power {
        -4..6 => trimmed(&format!("{value:.*}", (5 - power) as usize)),
        _ => format!("{}e{power:+03}", trimmed(digits)),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_those_of_printf() {
        let values = [0.0, 0.01, 0.009925653, 1e-4, 1.5e-5, -2.7025851, 100000.0, 999999.5, f64::NAN, f64::INFINITY];
        let printed = "0 0.01 0.00992565 0.0001 1.5e-05 -2.70259 100000 1e+06 nan inf";
        assert_eq!(values.map(super::general).join(" "), printed);
    }
}

//! Files of sound, known by their contents, as one channel.

use std::io::{self, Cursor};
use std::path::Path;

use sextant_graph::{Error, ErrorKind, Result, limits};
use symphonia::core::codecs::audio::well_known::{CODEC_ID_MP3, CODEC_ID_OPUS};
use symphonia::core::codecs::audio::{AudioDecoder, AudioDecoderOptions};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::probe::Hint;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;

use super::container::{mend_wav, refuse_foreign, unsupported};
use super::{Audio, damaged};

const CUT_SHORT: &str = "the file is cut short";

/// Channels cancel, as with a microphone wired the wrong way round, if their sum has under this share of the first
/// one's energy. The first is then taken alone.
const CANCELLED: f64 = 0.1;

impl Audio {
    /// Reads WAV, FLAC, MP3 or Ogg Vorbis, and warns if only a part of it could be read.
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, cause))?;
        let audio = Self::decode(bytes).map_err(|error| error.in_file(path))?;
        if let Some(damage) = audio.damage() {
            tracing::warn!("{}: {damage}; using the {:.2} s that can be read", path.display(), audio.seconds());
        }
        Ok(audio)
    }

    /// As [`Audio::open`], from a file's contents and with no warning.
    pub fn decode(mut bytes: Vec<u8>) -> Result<Self> {
        if bytes.is_empty() {
            return Err(Error::new(ErrorKind::Format, "the file is empty"));
        }
        refuse_foreign(&bytes)?;
        let is_cut = mend_wav(&mut bytes);
        // The decoders are other people's code, fed with anybody's files.
        let mix = std::panic::catch_unwind(|| match Mix::read(&bytes, usize::MAX)? {
            mix if mix.sum_energy < CANCELLED * mix.first_energy => Mix::read(&bytes, 1),
            mix => Ok(mix),
        });
        let mix = mix.unwrap_or_else(|_| Err(damaged("its decoder failed")))?;
        match (mix.damage.or(is_cut.then(|| CUT_SHORT.to_owned())), mix.samples.is_empty()) {
            (Some(damage), true) => Err(damaged(damage)),
            (damage, _) => Ok(Self { damage, ..Self::new(mix.samples, mix.rate)? }),
        }
    }
}

#[derive(Default)]
struct Mix {
    samples: Vec<f32>,
    rate: u32,
    damage: Option<String>,
    first_energy: f64,
    sum_energy: f64,
}

impl Mix {
    /// The mean of the first `channels`.
    fn read(bytes: &[u8], channels: usize) -> Result<Self> {
        let source = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
        let probed =
            symphonia::default::get_probe().probe(&Hint::new(), source, Default::default(), Default::default());
        let mut reader = probed.map_err(|fault| match fault {
            Fault::Unsupported(what) if what.contains("probe") => unsupported("the file is not audio of a known kind"),
            fault => refusal(fault),
        })?;
        let mut mix = Self::default();
        while mix.read_stream(reader.as_mut(), channels)? {}
        Ok(mix)
    }

    /// True if another stream follows, as in Ogg files that were joined.
    fn read_stream(&mut self, reader: &mut dyn FormatReader, channels: usize) -> Result<bool> {
        let Stream { track, rate, length, mut decoder } = Stream::open(reader)?;
        if !self.samples.is_empty() && rate != self.rate {
            return Err(unsupported(format!("the sample rate changes from {} to {rate} Hz", self.rate)));
        }
        self.rate = rate;
        let (start, mut interleaved) = (self.samples.len(), Vec::new());
        loop {
            let packet = match reader.next_packet() {
                Ok(Some(packet)) if packet.track_id == track => packet,
                Ok(Some(_)) => continue,
                Ok(None) => break,
                Err(Fault::ResetRequired) => return Ok(true),
                Err(fault) => {
                    self.damage.get_or_insert_with(|| describe(&fault));
                    break;
                }
            };
            match decoder.decode(&packet) {
                Ok(sound) if sound.frames() == 0 => {}
                Ok(sound) => {
                    interleaved.resize(sound.samples_interleaved(), 0f32);
                    sound.copy_to_slice_interleaved(&mut interleaved);
                    self.push(interleaved.chunks_exact(interleaved.len() / sound.frames()), channels)?;
                }
                Err(fault) => _ = self.damage.get_or_insert_with(|| describe(&fault)),
            }
        }
        if length.is_some_and(|length| ((self.samples.len() - start) as u64) < length) {
            self.damage.get_or_insert_with(|| "a part of the recording is missing".to_owned());
        }
        Ok(false)
    }

    fn push(&mut self, instants: std::slice::ChunksExact<'_, f32>, channels: usize) -> Result<()> {
        let len = self.samples.len() + instants.len();
        if len > limits::MAX_ELEMENTS {
            let message = format!("the recording has over {} samples", limits::MAX_ELEMENTS);
            return Err(Error::new(ErrorKind::Limit, message).with_help("split it into shorter ones"));
        }
        self.samples.try_reserve(instants.len()).map_err(|_| limits::out_of_memory(4 * len as u64))?;
        for instant in instants {
            let sum: f32 = instant.iter().take(channels).sum();
            self.first_energy += f64::from(instant[0]).powi(2);
            self.sum_energy += f64::from(sum).powi(2);
            self.samples.push(sum / instant.len().min(channels) as f32);
        }
        Ok(())
    }
}

struct Stream {
    track: u32,
    rate: u32,
    /// In samples of one channel, if the file states it.
    length: Option<u64>,
    decoder: Box<dyn AudioDecoder>,
}

impl Stream {
    fn open(reader: &dyn FormatReader) -> Result<Self> {
        let track = reader.default_track(TrackType::Audio);
        let found = track.and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)));
        let (track, parameters) = found.ok_or_else(|| unsupported("the file has no sound of a known kind"))?;
        if parameters.codec == CODEC_ID_OPUS {
            return Err(unsupported("the recording is Opus, which is not supported"));
        }
        let decoder = symphonia::default::get_codecs().make_audio_decoder(parameters, &AudioDecoderOptions::default());
        // Without its encoder's header, the length of an MP3 file is a guess.
        let length = track.num_frames.filter(|_| parameters.codec != CODEC_ID_MP3 || track.delay.is_some());
        let rate = parameters.sample_rate.ok_or_else(|| damaged("it states no sample rate"))?;
        Ok(Self { track: track.id, rate, length, decoder: decoder.map_err(refusal)? })
    }
}

fn describe(fault: &Fault) -> String {
    match fault {
        Fault::IoError(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => CUT_SHORT.to_owned(),
        fault => fault.to_string(),
    }
}

fn refusal(fault: Fault) -> Error {
    match fault {
        Fault::Unsupported(what) => unsupported(format!("the recording's encoding is not supported ({what})")),
        fault => damaged(describe(&fault)),
    }
}

// What browsers have and TypeScript's DOM library lacks. Only the type check reads this file.

interface Navigator {
  audioSession?: { type: string }; // Safari
}

declare var CaptureController: { new (): { setFocusBehavior?(behavior: string): void } } | undefined; // Chrome

// The scope of an AudioWorklet
declare const sampleRate: number;
declare const currentTime: number;
declare class AudioWorkletProcessor {
  port: MessagePort;
}
declare function registerProcessor(name: string, processor: new (options: any) => AudioWorkletProcessor): void;

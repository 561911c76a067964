export * from './render/terminal.js';
